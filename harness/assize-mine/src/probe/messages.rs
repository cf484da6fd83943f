//! What an error message tells: the server's internals, a cause, or nothing at all.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::input;

/// A stack trace, a panic, or a place in the source code. Like all patterns here, `grep -Ei` reads it too.
pub const INTERNALS: &str = "traceback .most recent call|panicked at|nullpointerexception|nil pointer dereference|\
                             object has no attribute|cannot read propert|assertion failed|\
                             [a-z0-9_][.](rs|go|py|java|kt|cpp|cc|c|h|hpp|js|ts|rb|php|cs|ex):[0-9]";

/// What a parser says when no alternative of a union fits, whatever was wrong inside it.
pub const NO_VARIANT: &str = "did not match any variant";

const POSITION: &str = "line [0-9]+,? col(umn)? [0-9]+|(position|offset|byte|char|character):? [0-9]+";

const SAYS_INTERNAL: &str = "internal[ _-]?(server[ _-]?)?error|unexpected error";

/// Words that any error message may have, whatever its cause.
const BOILERPLATE: &str = "a about an and any application are argument at bad be been blank body by can cannot check \
    client code complete completed content could couldn data denied detail details due during encountered entity err \
    error errors exception execute execution fail failed failure false fatal fault field for found from generic happened \
    has have handle handling id illegal in incorrect input internal invalid is it log logs malformed message more no not \
    null occured occurred of on operation or our param parameter parameters params payload problem process processed \
    processing reference refused rejected request requested runtime see server service side something status system t \
    that the there this to trace type unable unexpected unhandled unknown unprocessable valid validation value was we \
    were while with wrong you your";

/// Words of a message that is written for any failure.
const APOLOGY: &str = "again later contact sorry oops whoops notified administrator overloaded";

/// Whether `text` has the pattern, in any letter case.
macro_rules! has {
    ($pattern:expr, $text:expr) => {{
        static REGEX: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(&format!("(?i){}", $pattern)).expect("a valid regex"));
        REGEX.is_match($text)
    }};
}

pub fn shows_internals(answer: &str) -> bool {
    has!(INTERNALS, answer)
}

/// Whether the message is a parser's, and says only where in the text it stopped.
pub fn is_parsers(answer: &str) -> bool {
    has!(format!("{POSITION}|{NO_VARIANT}"), answer)
}

/// Whether the message says that this server lacks a feature, or was started without it.
pub fn says_unimplemented(answer: &str) -> bool {
    let words = input::words(answer).join(" ");
    let phrases = ["not implemented", "unimplemented", "not yet implemented", "not supported yet", "not configured"];
    phrases.iter().any(|it| words.contains(it))
}

/// The words of an answer, without its envelope.
pub fn message(answer: &str) -> String {
    fn texts(value: &Value) -> Vec<&str> {
        match value {
            Value::String(text) => vec![text],
            Value::Array(items) => items.iter().flat_map(texts).collect(),
            Value::Object(map) => map.values().flat_map(texts).collect(),
            _ => Vec::new(),
        }
    }
    serde_json::from_str(answer).map_or_else(|_| answer.trim().to_owned(), |json| texts(&json).join(": "))
}

/// A message without what differs between two reports of one cause: names, values, addresses and positions. Of a
/// message that names places in the source code, it is the first and the last of them.
pub fn gist(answer: &str) -> String {
    static PLACE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"[\w-]+\.(?:rs|go|py|java|kt|cpp|cc|c|h|hpp|js|ts|rb|php|cs|ex)(?::|", line )[0-9]+"#)
            .expect("a valid regex")
    });
    static PARTICULAR: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"`[^`]*`|"[^"]*"|\B'[^']*'|\[[^\]]*:[^\]]*\]|<[^>]*>|\S*[0-9/]\S*"#).expect("a valid regex")
    });
    let message = message(answer);
    let places: Vec<&str> = PLACE.find_iter(&message).map(|place| place.as_str()).collect();
    if let (Some(first), Some(last)) = (places.first(), places.last()) {
        return format!("{first} {last}").replace("\", line ", ":");
    }
    let general = PARTICULAR.replace_all(&message, " ");
    general.split_whitespace().take(30).collect::<Vec<_>>().join(" ").to_lowercase()
}

/// Whether a [`gist`] tells one cause from another, which "Internal Server Error" doesn't.
pub fn is_specific(gist: &str) -> bool {
    shows_internals(gist) || telling_words(gist) >= 2
}

/// The last clauses of a [`gist`], as many as it takes to tell a cause. A short ending such as "no such file or
/// directory" tells none, since much of a server's code can fail with it.
pub fn root_cause(gist: &str) -> Option<&str> {
    const ENOUGH_WORDS: usize = 6;
    gist.rmatch_indices(": ").map(|(at, _)| &gist[at + 2..]).find(|ending| telling_words(ending) >= ENOUGH_WORDS)
}

/// How many different words of a text aren't those of any error message. An apology has none.
fn telling_words(text: &str) -> usize {
    let mut words = input::words(text);
    let is_in = |list: &str, word: &String| list.split_whitespace().any(|listed| listed == word);
    if words.iter().any(|word| is_in(APOLOGY, word)) {
        return 0;
    }
    // An error's name, such as `InternalServerError`, is one word in a gist.
    words.retain(|word| !is_in(BOILERPLATE, word) && !word.ends_with("error") && !word.ends_with("exception"));
    words.sort();
    words.dedup();
    words.len()
}

/// Whether an answer is an error, whatever its status: it has an error's code or flag, and a message.
pub fn is_error(answer: &Value) -> bool {
    let Some(fields) = answer.as_object().filter(|fields| fields.len() <= 5) else { return false };
    let has = |names: &[&str], test: fn(&Value) -> bool| {
        fields.iter().any(|(name, value)| input::is_named(name, names) && test(value))
    };
    let is_text = |value: &Value| value.as_str().is_some_and(|text| !text.is_empty());
    // A thing that was stored, such as a log entry or a task, may have a code and a message of its own.
    let is_thing = fields.keys().any(|name| input::is_named(name, &["id", "uid", "uuid", "name"]));
    let is_failed = has(&["code", "errcode", "errorcode", "statuscode", "status"], |code| {
        code.as_i64().is_some_and(|code| !(0..400).contains(&code)) || *code == "error"
    }) || has(&["success", "ok"], |flag| *flag == false);
    !is_thing && is_failed && has(&["message", "msg", "errmsg", "errormessage", "error", "reason", "detail"], is_text)
}

/// For an error that came with a successful status: the pattern by which it says that the server itself failed.
pub fn internal_error(answer: &str) -> Option<String> {
    const CODE: &str = r#""(code|status|status_?code)": ?5[0-9][0-9][^0-9]"#;
    let patterns = [
        (INTERNALS, shows_internals(answer)),
        (SAYS_INTERNAL, has!(SAYS_INTERNAL, answer)),
        (CODE, has!(CODE, answer)),
    ];
    patterns.into_iter().find_map(|(pattern, is_there)| is_there.then(|| pattern.to_owned()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stock_message_is_not_specific_however_long() {
        for answer in [
            "",
            r#"{"error":"InternalServerError","path":"/a/b","trace_id":"7f3a"}"#,
            r#"{"message":"","url":"http://localhost/api/swagger"}"#,
            "An unexpected error occurred while processing your request",
            "Our hamsters tripped over a cable; the team has been notified",
            "<h1>Internal Server Error</h1><p>Either the server is overloaded or there is an error.</p>",
        ] {
            assert!(!is_specific(&gist(answer)), "{answer}");
        }
        for answer in ["division by zero", "UNIQUE constraint failed: user.name", "oops at src/plan.rs:52"] {
            assert!(is_specific(&gist(answer)), "{answer}");
        }
    }

    #[test]
    fn two_places_in_the_source_are_two_gists() {
        assert_eq!(gist("x > 1 at /src/plan.cpp:52 for 7"), gist("y at /src/plan.cpp:52"));
        assert_ne!(gist("assert at /src/plan.cpp:52"), gist("assert at /src/plan.cpp:90"));
    }
}
