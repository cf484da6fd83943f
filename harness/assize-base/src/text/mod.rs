//! Reading text files, and preparing text for messages and file names.

mod names;
mod read;
mod wording;

pub use self::names::{file_name, random_name, sha256};
pub use self::read::{Legacy, MIB, ReadError, decode, find_file, read, read_bytes, unify_newlines};
pub use self::wording::{
    chain, count, disguised_space, indented, printable, printable_json, shorten, without_ci_commands,
};
