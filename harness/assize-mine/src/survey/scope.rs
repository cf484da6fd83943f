//! Decides which writes could change what mining didn't create, whatever their method.

use serde_json::Value;

use crate::contract::{Endpoint, Profile, nouns};
use crate::input;
use crate::probe::Plan;

/// Verbs that act on what exists.
const CHANGES: [&str; 44] = [
    "delete",
    "remove",
    "drop",
    "destroy",
    "clear",
    "truncate",
    "prune",
    "flush",
    "clean",
    "cleanup",
    "erase",
    "empty",
    "update",
    "edit",
    "modify",
    "change",
    "set",
    "replace",
    "rename",
    "move",
    "swap",
    "merge",
    "patch",
    "overwrite",
    "cancel",
    "abort",
    "stop",
    "revoke",
    "rotate",
    "disable",
    "enable",
    "activate",
    "deactivate",
    "archive",
    "mark",
    "restore",
    "recover",
    "rollback",
    "import",
    "sync",
    "bulk",
    "all",
    "expire",
    "unset",
];
/// Verbs that only compute an answer.
const COMPUTES: [&str; 26] = [
    "check",
    "validate",
    "render",
    "preview",
    "parse",
    "convert",
    "format",
    "tokenize",
    "analyze",
    "analyse",
    "explain",
    "estimate",
    "calculate",
    "compute",
    "quote",
    "echo",
    "predict",
    "embed",
    "embeddings",
    "rerank",
    "suggest",
    "lookup",
    "find",
    "compare",
    "translate",
    "score",
];
/// Segments of a path below which things are the caller's own, or the whole server's.
const SHARED: [&str; 16] = [
    "me",
    "my",
    "self",
    "user",
    "profile",
    "account",
    "password",
    "session",
    "settings",
    "preferences",
    "config",
    "configuration",
    "system",
    "cluster",
    "admin",
    "auth",
];

/// What is known of the server and of what its owner allows.
pub struct Scope<'a> {
    pub profile: &'a Profile,
    /// The patterns of `--allow-write`.
    pub allowed: &'a [String],
    /// Mining started the server.
    pub is_ours: bool,
}

impl Scope<'_> {
    /// Why a request mustn't be sent, if it mustn't.
    pub fn withholds(&self, plan: Plan, endpoint: &Endpoint, input: &Value) -> Option<&'static str> {
        let key = endpoint.key();
        let is_in_store = self.profile.store.iter().flat_map(|store| store.operations()).any(|it| it.endpoint == key);
        let is_allowed = || self.allowed.iter().any(|pattern| is_allowed_by(pattern, &key));
        if endpoint.only_reads() || endpoint.sql.is_some() || is_in_store || is_allowed() {
            return None;
        }
        let resource = plan.created_by(&key).map(|index| &plan.contract.resources[index]);
        let before_ids = endpoint.path.split('{').next().unwrap_or_default();
        let is_shared = before_ids.split('/').any(|segment| input::is_named(segment, &SHARED));
        let is_id = |name: &String| self.profile.values.get(name) != input["path"].get(name);
        if endpoint.path_parameters().iter().any(is_id) {
            // `PUT /me/default-project/{id}` changes the caller, though the project is mining's.
            let is_setting = resource.is_some_and(|it| it.deleter.is_none() && it.reader.is_none())
                && is_shared
                && endpoint.method == "PUT";
            return is_setting.then_some("it changes the caller's account or the server's settings");
        }
        let words: Vec<String> = input::words(&endpoint.path);
        let is_named = |index: &usize| {
            let noun = nouns::canonical(&plan.contract.resources[*index].noun);
            plan.collection() == Some(*index) || words.iter().any(|word| nouns::canonical(word) == noun)
        };
        if !is_shared && !input::has_word(&endpoint.path, &["all"]) && plan.needs(input).iter().any(is_named) {
            return None;
        }
        let opening = input::words(&endpoint.summary).into_iter().next().unwrap_or_default();
        let says = |verbs: &[&str]| input::has_word(endpoint.last_word(), verbs) || verbs.contains(&opening.as_str());
        let changes = Some("it could change or delete what mining didn't create");
        match resource {
            _ if endpoint.method != "POST" || input::has_word(&endpoint.path, &CHANGES) => changes,
            Some(it) if it.deleter.is_some() || it.home.is_some() => None,
            _ if says(&CHANGES) => changes,
            _ if says(&COMPUTES) => None,
            _ if is_shared => Some("it changes the caller's account or the server's settings"),
            Some(it) if it.item.is_some() => None,
            _ if !endpoint.input.properties.keys().any(|place| place == "body" || place == "query") => {
                Some("it acts on the whole server")
            }
            Some(_) if endpoint.last_word().ends_with('s') || endpoint.says_created() => None,
            Some(_) => changes,
            None if self.is_ours || !plan.contract.endpoints.iter().any(|it| it.method != "POST") => None,
            None if !plan.contract.resources.iter().any(|it| it.item.is_some() || it.lister.is_some()) => None,
            None => Some("nothing says what it changes"),
        }
    }
}

/// A pattern is an endpoint or a path, in which `*` stands for any text.
pub fn is_allowed_by(pattern: &str, endpoint: &str) -> bool {
    let parts: Vec<String> = pattern.trim().split('*').map(regex::escape).collect();
    regex::Regex::new(&format!(r"(?i)^(\w+ )?{}$", parts.join(".*"))).is_ok_and(|regex| regex.is_match(endpoint))
}
