//! Reading text as people save it.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, IBM866, UTF_8, WINDOWS_1252};

pub const MIB: u64 = 1 << 20;

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("it is larger than the limit of {0} MiB; the setting `limits.file_mib` raises that")]
    TooLarge(u64),
    #[error("line {0} is not UTF-8; save the file as UTF-8")]
    NotUtf8(usize),
    #[error("it is neither UTF-8 nor Windows-1252, but perhaps {0}; save the file as UTF-8")]
    OtherEncoding(&'static str),
    #[error("it holds NUL bytes, as a workbook or UTF-16 without a BOM does; save it as UTF-8 text")]
    NotText,
    #[error("it starts with a {0} byte order mark, but isn't valid {0}")]
    Broken(&'static str),
}

/// What to make of a file that has no BOM and isn't UTF-8.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Legacy {
    Refuse,
    /// What Western spreadsheets save as plain "CSV". A file that looks like another encoding is refused.
    Windows1252,
}

/// The file with this name in a folder. If there is none, one whose name differs only in letter case, as on macOS.
pub fn find_file(folder: &Path, name: &str) -> Option<PathBuf> {
    let in_another_case = || {
        let entries = folder.read_dir().ok()?.flatten();
        entries.filter(|entry| entry.file_name().eq_ignore_ascii_case(name)).map(|entry| entry.path()).min()
    };
    Some(folder.join(name)).filter(|path| path.symlink_metadata().is_ok()).or_else(in_another_case)
}

/// Reads a file of at most `limit_mib`, as UTF-8 without a BOM.
pub fn read(path: &Path, limit_mib: u64, legacy: Legacy) -> Result<String, ReadError> {
    decode(&read_bytes(path, limit_mib)?, legacy)
}

pub fn read_bytes(path: &Path, limit_mib: u64) -> Result<Vec<u8>, ReadError> {
    let limit = limit_mib.saturating_mul(MIB);
    let file = File::open(path)?;
    let size = file.metadata()?.len();
    let mut bytes = Vec::new();
    if size <= limit {
        bytes.reserve(size as usize + 1);
        // A pipe or a device reports no size.
        file.take(limit.saturating_add(1)).read_to_end(&mut bytes)?;
    }
    if size.max(bytes.len() as u64) > limit { Err(ReadError::TooLarge(limit_mib)) } else { Ok(bytes) }
}

/// Turns the bytes of a file or a fetched document into text without a BOM.
pub fn decode(bytes: &[u8], legacy: Legacy) -> Result<String, ReadError> {
    let has_bom = Encoding::for_bom(bytes).is_some();
    if !has_bom && bytes.contains(&0) {
        return Err(ReadError::NotText);
    }
    let is_legacy = legacy == Legacy::Windows1252 && !has_bom && str::from_utf8(bytes).is_err();
    match if is_legacy { legacy_encoding(bytes)? } else { UTF_8 }.decode(bytes) {
        (text, _, false) => Ok(text.trim_start_matches('\u{feff}').to_owned()),
        (_, encoding, true) if has_bom => Err(ReadError::Broken(encoding.name())),
        (_, _, true) => {
            Err(ReadError::NotUtf8(bytes[..Encoding::utf8_valid_up_to(bytes)].split(|b| *b == b'\n').count()))
        }
    }
}

/// The detector is trusted only to say that a file isn't Western: it takes a short GBK text for Korean.
fn legacy_encoding(bytes: &[u8]) -> Result<&'static Encoding, ReadError> {
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    // A garbled comment in `.env` or `assize.toml` does no harm. `#1` starts a table's row.
    let is_comment = |line: &[u8]| line.starts_with(b"#") && !line.get(1).is_some_and(u8::is_ascii_digit);
    for line in bytes.split_inclusive(|byte| matches!(byte, b'\n' | b'\r')) {
        if !line.is_ascii() && !is_comment(line) {
            detector.feed(line, false);
        }
    }
    // Without a Western domain as a hint, `£5` and `Hélène` pass for Central European. `€€€` passes for DOS's Russian.
    match detector.guess(Some(b"fr"), Utf8Detection::Deny) {
        guess if guess == WINDOWS_1252 || guess == IBM866 => Ok(WINDOWS_1252),
        guess => Err(ReadError::OtherEncoding(guess.name())),
    }
}

/// Turns CRLF, and the lone CR of old Mac files, into LF.
pub fn unify_newlines(text: String) -> String {
    if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n") } else { text }
}
