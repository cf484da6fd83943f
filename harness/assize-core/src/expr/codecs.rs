//! Filters that encode, decode and sign.

use std::collections::{BTreeMap, BTreeSet};

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use minijinja::{Error, State, Value};
use percent_encoding::percent_decode;
use ring::hmac;

use super::builtins::invalid;
use super::scope::Context;
use super::value::{bytes_of, describe, from_bytes, object};
use super::{number, to_text};

/// Learning a secret builds dozens of its spellings, which costs too much for a longer text.
const LONGEST_SECRET: usize = 16 << 10;

type Codec = fn(&[u8]) -> Result<Vec<u8>, Error>;

/// The fields of a query or a form. A name that is repeated has a list, and a value that isn't UTF-8 stays bytes.
pub fn form_fields(encoded: &[u8]) -> Value {
    let spaced = with_spaces(encoded);
    let mut fields = BTreeMap::<String, Vec<Value>>::new();
    for pair in spaced.split(|byte| *byte == b'&').filter(|pair| !pair.is_empty()) {
        let mut sides = pair.splitn(2, |byte| *byte == b'=').map(|side| percent_decode(side).collect::<Vec<_>>());
        let (name, value) = (sides.next().unwrap_or_default(), sides.next().unwrap_or_default());
        fields.entry(String::from_utf8_lossy(&name).into()).or_default().push(from_bytes(&value));
    }
    let one_or_list = |mut values: Vec<Value>| if values.len() == 1 { values.remove(0) } else { values.into() };
    object(fields.into_iter().map(|(name, values)| (name, one_or_list(values))))
}

/// The fields of a URL's query. The URL may be relative, as a `Location` header often is.
pub fn url_query(state: &State<'_, '_>, url: &str) -> Value {
    learn_converted_secrets(state, url, |secret| Ok(percent_decode(&with_spaces(secret)).collect()));
    let before_fragment = url.split('#').next().unwrap_or_default();
    form_fields(before_fragment.split_once('?').map_or("", |(_, query)| query).as_bytes())
}

fn with_spaces(encoded: &[u8]) -> Vec<u8> {
    encoded.iter().map(|byte| if *byte == b'+' { b' ' } else { *byte }).collect()
}

/// Takes the standard and the URL-safe alphabet, with or without padding and line breaks.
pub fn from_base64(state: &State<'_, '_>, value: &Value) -> Result<Value, Error> {
    convert(state, value, |text| {
        let standard = |byte: &u8| match *byte {
            b'-' => b'+',
            b'_' => b'/',
            other => other,
        };
        let mut text: Vec<u8> = text.iter().filter(|byte| !byte.is_ascii_whitespace()).map(standard).collect();
        while text.pop_if(|byte| *byte == b'=').is_some() {}
        STANDARD_NO_PAD.decode(text).map_err(|_| invalid("the text isn't base64"))
    })
}

pub fn from_hex(state: &State<'_, '_>, value: &Value) -> Result<Value, Error> {
    convert(state, value, |text| {
        let digits = text.iter().filter(|byte| !byte.is_ascii_whitespace());
        let digits: Option<Vec<_>> = digits.map(|digit| char::from(*digit).to_digit(16)).collect();
        let digits = digits.filter(|digits| digits.len() % 2 == 0);
        let digits = digits.ok_or_else(|| invalid("the text isn't pairs of hex digits"))?;
        Ok(digits.chunks(2).map(|pair| (pair[0] * 16 + pair[1]) as u8).collect())
    })
}

pub fn urldecode(state: &State<'_, '_>, value: &Value) -> Result<Value, Error> {
    convert(state, value, |text| Ok(percent_decode(text).collect()))
}

pub fn hex(state: &State<'_, '_>, value: &Value) -> Result<Value, Error> {
    if number::is_number(value) {
        return Err(invalid("`hex` spells the bytes of a text; for a number, write `'%x' | format(number)`"));
    }
    convert(state, value, |bytes| Ok(to_hex(bytes).into_bytes()))
}

pub fn md5(value: &Value) -> Result<String, Error> {
    Ok(to_hex(&md5::compute(bytes(value)?).0))
}

pub fn hmac_sha256(value: &Value, key: &Value) -> Result<String, Error> {
    let key = hmac::Key::new(hmac::HMAC_SHA256, &bytes(key)?);
    Ok(to_hex(hmac::sign(&key, &bytes(value)?).as_ref()))
}

/// A list or an object can be printed in many ways, so it has no bytes of its own.
fn bytes(value: &Value) -> Result<Vec<u8>, Error> {
    if value.as_bytes().is_some() || number::is_number(value) {
        return Ok(bytes_of(value));
    }
    Err(invalid(format!("{} is not text", describe(value))))
}

fn to_hex(bytes: &[u8]) -> String {
    let digit = |half: u8| char::from(b"0123456789abcdef"[usize::from(half)]);
    bytes.iter().flat_map(|byte| [digit(byte >> 4), digit(byte & 15)]).collect()
}

/// A secret stays one in another encoding, so a short result is masked whole if the `input` holds any.
fn convert(state: &State<'_, '_>, input: &Value, codec: Codec) -> Result<Value, Error> {
    let input = bytes(input)?;
    let result = from_bytes(&codec(&input)?);
    let holds_a_secret = learn_converted_secrets(state, &String::from_utf8_lossy(&input), codec);
    if holds_a_secret
        && input.len() <= LONGEST_SECRET
        && let Some(context) = Context::of(state)
    {
        context.scope.host.secrets.learn(&to_text(&result));
    }
    Ok(result)
}

/// Learns what `codec` makes of each secret in `text`, and says whether `text` has any.
fn learn_converted_secrets(state: &State<'_, '_>, text: &str, codec: Codec) -> bool {
    // Anything shorter turns up in ordinary text by chance.
    const SHORTEST_SECRET: usize = 4;
    let Some(context) = Context::of(state) else { return false };
    let secrets = &context.scope.host.secrets;
    let hits = secrets.masker().hits(text);
    let found: BTreeSet<&[u8]> = hits.into_iter().flat_map(|hit| text.as_bytes()[hit].chunks(LONGEST_SECRET)).collect();
    for secret in &found {
        if let Ok(Ok(converted)) = codec(secret).map(String::from_utf8)
            && converted.len() >= SHORTEST_SECRET
            && converted.as_bytes() != *secret
        {
            secrets.learn(&converted);
        }
    }
    !found.is_empty()
}
