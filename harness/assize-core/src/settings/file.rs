//! `assize.toml`.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use assize_base::text::{self, Legacy, ReadError};
use serde_json::Value as Json;
use toml::de::{DeTable, DeValue};

use super::{KEYS, Key, profile};
use crate::diagnostic::{Diagnostic, Diagnostics, did_you_mean, suggest};
use crate::secrets::shortest_secret;
use crate::source::Source;

pub const NAME: &str = "assize.toml";

type Values = Vec<(&'static Key, Json)>;

#[derive(Default)]
pub struct File {
    pub settings: Values,
    /// The `[profile.NAME]` tables, by name.
    pub profiles: BTreeMap<String, Values>,
}

/// A missing file reads as an empty one. Every profile is checked, whichever is chosen.
pub fn read(root: &Path) -> Result<File, Diagnostics> {
    let path = text::find_file(root, NAME).unwrap_or_else(|| root.join(NAME));
    let source = match text::read(&path, 1, Legacy::Windows1252) {
        Ok(text) => Source::new(NAME, text::unify_newlines(text)),
        Err(ReadError::Io(error)) if error.kind() == ErrorKind::NotFound => return Ok(File::default()),
        Err(error) => return Err(Diagnostic::new(format!("can't read {NAME}: {error}")).into()),
    };
    let table = DeTable::parse(&source.text).map_err(|error| {
        located(&source, error.span().unwrap_or_default(), format!("invalid TOML: {}", error.message()))
    })?;
    let (mut table, mut file, mut errors) = (table.into_inner(), File::default(), Vec::new());
    if let Some(profiles) = table.remove("profile") {
        match profiles.get_ref() {
            DeValue::Table(profiles) => file.profiles = read_profiles(&source, profiles, &mut errors),
            _ => errors.push(misplaced_choice(&source, profiles.span())),
        }
    }
    walk(&source, "", &table, &mut file.settings, &mut errors);
    Diagnostics::unless_empty(errors).map(|()| file)
}

fn read_profiles(source: &Arc<Source>, table: &DeTable<'_>, errors: &mut Vec<Diagnostic>) -> BTreeMap<String, Values> {
    let mut profiles = BTreeMap::new();
    for (name, settings) in table {
        match settings.get_ref() {
            DeValue::Table(settings) if profile::is_valid_name(name.get_ref()) => {
                walk(source, "", settings, profiles.entry(name.get_ref().to_string()).or_default(), errors);
            }
            _ => {
                let message = "expected `[profile.NAME]`, with letters, digits, `_`, `-` and `.` in the name";
                errors.push(located(source, name.span(), message.into()));
            }
        }
    }
    profiles
}

fn misplaced_choice(source: &Arc<Source>, span: Range<usize>) -> Diagnostic {
    located(source, span, format!("{NAME} defines profiles, as `[profile.NAME]`, but can't choose one"))
        .help("use `--profile NAME`, or put EVAL_PROFILE in .env".to_owned())
}

fn walk(source: &Arc<Source>, prefix: &str, table: &DeTable<'_>, given: &mut Values, errors: &mut Vec<Diagnostic>) {
    for (word, value) in table {
        let name = format!("{prefix}{}", word.get_ref());
        let section = format!("{name}.");
        match (Key::named(&name), value.get_ref()) {
            _ if name == "profile" => errors.push(misplaced_choice(source, word.span())),
            (Some(_), DeValue::String(text)) if text.trim().is_empty() => {}
            (Some(key), found) => match key.parse(to_json(found)) {
                Ok(value) => given.push((key, value)),
                Err(cause) => errors.push(located(source, value.span(), format!("invalid `{name}`: {cause}"))),
            },
            (None, DeValue::Table(inner)) if KEYS.iter().any(|key| key.name.starts_with(&section)) => {
                walk(source, &section, inner, given, errors);
            }
            (None, _) => {
                let names = KEYS.iter().flat_map(|key| [key.name, key.name.split('.').next().unwrap_or_default()]);
                let misplaced = Key::named(word.get_ref()).map(|_| "move it above the first `[section]`".to_owned());
                let is_section = KEYS.iter().any(|key| key.name.starts_with(&section));
                let inner = KEYS.iter().map(|key| key.name).filter(|key| key.starts_with(&section));
                let help = if is_section { suggest(&name, inner) } else { misplaced };
                let help = help.or_else(|| did_you_mean(&name, names));
                let help = help.unwrap_or_else(|| "`assize config` lists the settings".into());
                errors.push(located(source, word.span(), format!("unknown setting `{name}`")).help(help));
            }
        }
    }
}

/// Quotes the line unless it may hold a secret, because nothing can be masked before the settings are read.
fn located(source: &Arc<Source>, span: Range<usize>, message: String) -> Diagnostic {
    let place = source.place(span.into());
    let (line, _) = place.first_line();
    match shortest_secret(line).is_some() || line.contains('@') || line.contains("://") {
        true => Diagnostic::new(format!("{place}:{}: {message}", place.column())),
        false => Diagnostic::at(place, message),
    }
}

fn to_json(value: &DeValue<'_>) -> Json {
    match value {
        DeValue::String(text) => text.as_ref().into(),
        DeValue::Integer(number) => {
            i64::from_str_radix(number.as_str(), number.radix()).map_or_else(|_| number.as_str().into(), Json::from)
        }
        DeValue::Float(number) => number.as_str().parse::<f64>().map_or_else(|_| number.as_str().into(), Json::from),
        DeValue::Boolean(truth) => (*truth).into(),
        DeValue::Datetime(time) => time.to_string().into(),
        DeValue::Array(items) => items.iter().map(|item| to_json(item.get_ref())).collect(),
        DeValue::Table(table) => {
            table.iter().map(|(key, value)| (key.get_ref().as_ref(), to_json(value.get_ref()))).collect()
        }
    }
}
