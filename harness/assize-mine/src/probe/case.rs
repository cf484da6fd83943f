//! Turns probes into cases of the case language.

use std::collections::BTreeMap;

use regex::Captures;
use serde_json::{Map, Value, json};

use super::follow_up::PATIENCE;
pub use super::request::Request;
use super::{Call, Check, Expect, Measure, Part, Probe, Reading, Source, Step, Test, diagnostics, request};
use crate::contract::{Contract, Endpoint, Profile};
use crate::host::Host;
use crate::input;

/// PostgreSQL's SQLSTATE for an internal error.
pub const INTERNAL_ERROR: &str = "XX000";
const NO_SUCH_TABLE: &str = "42P01";

/// What is needed to turn a target's probes into requests.
#[derive(Clone, Copy, Debug)]
pub struct Dialect<'a> {
    pub contract: &'a Contract,
    pub profile: &'a Profile,
    /// Each header, and the environment variable that holds its value.
    pub headers: &'a BTreeMap<String, String>,
    /// What comes between the server's address and an endpoint's path.
    prefix: &'a str,
    /// Seconds for one request.
    pub timeout: u64,
}

pub fn step_name(index: usize, step: &Step) -> String {
    format!("{}_{}", format!("{:?}", step.part).to_lowercase(), index + 1)
}

/// The index of the probe's step that has this id in a case's record.
pub fn step_index(id: &str) -> Option<usize> {
    let (part, number) = id.rsplit('.').next()?.split_once('_')?;
    if matches!(part, "setup" | "subject" | "use") { number.parse::<usize>().ok()?.checked_sub(1) } else { None }
}

/// Escapes `${` in text, and turns mining's `⟦variables⟧` into templates of the case language.
pub fn template(text: &str) -> String {
    template_with(text, |_| "")
}

/// `filter` gives what follows a variable's name.
fn template_with(text: &str, filter: impl Fn(&str) -> &'static str) -> String {
    // A `$` before a variable would escape it.
    let text = text.replace("${", "$${").replace("$⟦", "${'$'}⟦");
    input::VARIABLE
        .replace_all(&text, |found: &Captures| format!("${{{}{}}}", &found[1], filter(&found[1])))
        .into_owned()
}

pub fn templates(value: &Value) -> Value {
    assize_base::json::map_keys_and_text(value, &template)
}

impl<'a> Dialect<'a> {
    /// For the server at `base`, whose address may already end in the spec's base path.
    pub fn new(host: &'a Host, contract: &'a Contract, base: &str) -> Self {
        let prefix = if base.ends_with(&contract.base_path) { "" } else { &contract.base_path };
        let Host { profile, options, settings, .. } = host;
        Self { contract, profile, headers: &options.headers, prefix, timeout: settings.timeout }
    }

    pub fn is_sql(&self) -> bool {
        !self.profile.statements.is_empty()
    }

    /// `None` for an endpoint that the contract lacks.
    pub fn request(&self, call: &Call) -> Option<Request> {
        let endpoint = self.contract.endpoint(&call.endpoint)?;
        let input = &call.input;
        if let Some(sql) = &endpoint.sql {
            let literal = |name: &str| match input["body"].get(name) {
                Some(value) => Some(sql_literal(value, self.is_keyword(endpoint, name, value)).into()),
                None => input["path"].get(name).cloned(),
            };
            return Some(Request::Sql(input::substitute_text(sql, &literal)));
        }
        Some(request::http(endpoint, input, self.prefix))
    }

    /// Members of an enum go into SQL bare, as does a wrong one that is a plain word.
    fn is_keyword(&self, endpoint: &Endpoint, name: &str, value: &Value) -> bool {
        let is_word = |text: &str| !text.is_empty() && text.chars().all(|it| it.is_ascii_alphanumeric() || it == '_');
        let parameter = self.profile.statements.get(&endpoint.path).and_then(|it| it.parameters.get(name));
        value.as_str().is_some_and(is_word) && parameter.is_some_and(|it| it["format"] == "keyword")
    }

    /// A probe as a whole case. The caller still sets its variable `base`.
    pub fn probe_case(&self, probe: &Probe) -> Value {
        let mut case = self.case(&probe.steps, 0, true);
        case["about"] = template(&format!("{}: {}", probe.endpoint, probe.about)).into();
        if probe.then_health
            && let Some(steps) = case["steps"].as_array_mut()
        {
            // The engine takes a refused connection for an error of the environment. `first_of` makes it a failure.
            let health = json!({"name": "still_up", "first_of": [self.health(), {"expect": {"'the server is gone'": "the server is up"}}]});
            steps.extend([json!({"sleep": "500ms"}), health]);
        }
        case
    }

    /// A case of the steps from `first` on, with a fresh value for each name in them.
    pub fn case(&self, steps: &[Step], first: usize, undoes: bool) -> Value {
        let session = self.profile.session.iter().map(|sql| json!({"sql": {"url": "${base}", "query": template(sql)}}));
        let mut written: Vec<Value> = session.collect();
        for (index, step) in steps.iter().enumerate().skip(first) {
            let case_step = self.step(index, step, &steps[index + 1..], undoes);
            match written.last_mut().and_then(|last| last.get_mut("parallel")?.as_array_mut()) {
                Some(group) if step.together => group.push(case_step),
                _ if step.together => written.push(json!({"name": "at_once", "parallel": [case_step]})),
                _ => written.push(case_step),
            }
        }
        let mut vars = json!({"base": "http://127.0.0.1"});
        for name in fresh_names(&steps[first..]) {
            vars[&name] = if name.starts_with("uuid") { "${uuid()}" } else { "n${uuid()[:7]}" }.into();
        }
        let mut case = json!({"vars": vars, "timeout": format!("{}s", self.timeout), "steps": written});
        if !self.is_sql() {
            // Many servers close a connection after a 500 without saying so, which would pass for the next step's failure.
            case["headers"]["connection"] = "close".into();
        }
        for (header, variable) in self.headers {
            case["headers"][header] = format!("${{env.{variable} | secret}}").into();
        }
        case
    }

    /// A step that a profile wrote in the case language. Its own templates stay. The spec's base path isn't repeated
    /// after an address that ends in it.
    pub fn profile_step(&self, step: &Value) -> Value {
        let (whole, needed) = (format!("⟦url⟧{}/", self.contract.base_path), format!("⟦url⟧{}/", self.prefix));
        let step = input::map_text(step, &|text| text.replace(&whole, &needed).into());
        input::substitute(&step, &|name| (name == "url").then(|| "${base}".into()))
    }

    /// A step that passes while the server is up. Without a profile, any answer will do.
    pub fn health(&self) -> Value {
        match &self.profile.health {
            Some(step) => self.profile_step(step),
            None if self.is_sql() => json!({"sql": {"url": "${base}", "query": "SELECT 1"}}),
            None => json!({"http": "GET ${base}/", "expect": {"status": {"gte": 100}}}),
        }
    }

    fn step(&self, index: usize, step: &Step, later: &[Step], undoes: bool) -> Value {
        let mut written = self.call(&step.call);
        written["name"] = step_name(index, step).into();
        written["expect"] = self.expectations(&step.expect).into();
        for Check { reading, test } in &step.checks {
            let (matcher, value) = match test {
                Test::Equals(value) => ("equals", templates(value)),
                Test::Has(value) => ("contains", templates(&json!([value]))),
                Test::Lacks(value) => ("not_contains", templates(&json!([value]))),
                Test::AtLeast(least) => ("gte", json!(least)),
                Test::AtMost(most) => ("lte", json!(most)),
                Test::Below(saved) => ("lt", format!("${{{saved}}}").into()),
                Test::Exceeds(saved, by) => {
                    ("equals", format!("${{{saved} {} {}}}", if *by < 0 { '-' } else { '+' }, by.abs()).into())
                }
            };
            let slot = &mut written["expect"][self.expression(reading)][matcher];
            match (slot.as_array_mut(), value) {
                (Some(known), Value::Array(more)) if matcher != "equals" => known.extend(more),
                (_, value) => *slot = value,
            }
        }
        for (name, reading) in step.saves.iter().filter(|(_, reading)| reading.source != Source::FollowUp) {
            let is_sure = step.expect == Expect::Accepted && step.follow_up.is_none();
            written["save"][name] = if is_sure { self.expression(reading) } else { self.if_accepted(reading) }.into();
        }
        // A write may take a moment to show.
        let reads = self.contract.endpoint(&step.call.endpoint).is_some_and(Endpoint::only_reads);
        let is_awaited = step.part == Part::Use || step.is_patient;
        if reads && (!step.checks.is_empty() || is_awaited && step.expect != Expect::Survives) {
            let settle =
                if step.is_patient { PATIENCE } else { self.contract.store.as_ref().map_or(0, |it| it.settle) };
            written["retry"] = json!({"times": 2 + settle * 5, "every": "200ms"});
        }
        let mut group = Vec::new();
        let (mut accepted, mut may_exist) = (self.accepted(), self.accepted());
        if let Some(follow_up) = &step.follow_up {
            let [write, wait, verdict] = self.followed(index, step, follow_up, written);
            (group, written) = (vec![write, wait], verdict);
            accepted = format!("outcome_{} == 'done'", index + 1);
            may_exist = format!("outcome_{} in ['done', 'lost']", index + 1);
        }
        if step.part == Part::Subject && later.iter().any(|later| later.part == Part::Use) {
            written["save"]["accepted"] = accepted.into();
        }
        if undoes && let Some(undo) = step.undo.as_ref() {
            written["undo"] = self.undo(step, undo, later, may_exist);
        }
        if !group.is_empty() {
            group.push(written);
            written = json!({"steps": group});
        }
        if step.part == Part::Use {
            written["if"] = "accepted".into();
        }
        written
    }

    fn undo(&self, step: &Step, call: &Call, later: &[Step], may_exist: String) -> Value {
        let mut undo = self.call(call);
        let ids = input::variables(&call.input).into_iter().filter(|name| step.saves.contains_key(name));
        undo["if"] = ids.fold(may_exist, |test, id| format!("{test} and {id} not in [null, '']")).into();
        // Servers differ in what they say to deleting a thing twice.
        let is_repeat = later.iter().any(|later| later.call == *call);
        undo["expect"] = match (self.is_sql(), is_repeat) {
            (true, true) => json!({"error_code": {"not_equals": INTERNAL_ERROR}}),
            (true, false) => json!({"error_code": {"one_of": [null, NO_SUCH_TABLE]}}),
            (false, true) => json!({"status": {"gte": 200}}),
            (false, false) => json!({"status": {"gte": 200}, "status < 300 or status in [404, 410]": true}),
        };
        if !self.is_sql() {
            undo["retry"] = json!({"times": 1, "every": "1s", "when": "status in [429, 503]"});
        }
        match &step.undo_task {
            Some(task) => self.awaited_undo(undo, task),
            None => undo,
        }
    }

    pub(super) fn call(&self, call: &Call) -> Value {
        match self.request(call) {
            Some(Request::Sql(query)) => json!({"sql": {"url": "${base}", "query": template(&query)}}),
            Some(Request::Http { method, url, mut headers, json, text }) => {
                let mut http = json!({"method": method, "url": url_template(&url)});
                headers.retain(|name, value| name != "content-type" || value != "application/json");
                if !headers.is_empty() {
                    http["headers"] = templates(&headers.into());
                }
                if let Some(json) = json {
                    http["json"] = templates(&json);
                }
                if let Some(text) = text {
                    let is_form =
                        http.pointer("/headers/content-type") == Some(&json!("application/x-www-form-urlencoded"));
                    http["body"] = if is_form { url_template(&text) } else { template(&text) }.into();
                }
                json!({"http": http})
            }
            None => json!({}),
        }
    }

    pub(super) fn expectations(&self, expect: &Expect) -> Map<String, Value> {
        let (status, message) = if self.is_sql() { ("error_code", "error") } else { ("status", "body") };
        let mut all = Map::new();
        let wanted = match (expect, self.is_sql()) {
            (Expect::Accepted, true) => json!({"type": "null"}),
            (Expect::Survives, true) => json!({"not_equals": INTERNAL_ERROR}),
            (Expect::Refused(_), true) => json!({"type": "string", "not_equals": INTERNAL_ERROR}),
            (Expect::Accepted, false) => json!({"gte": 200, "lt": 300}),
            (Expect::Refused(_), false) if self.profile.refusal.is_none() => json!({"gte": 400, "lt": 500}),
            (_, false) => json!({"lt": 500}),
        };
        all.insert(status.into(), wanted);
        if self.profile.refusal.is_some() && *expect != Expect::Survives {
            all.insert(self.accepted(), (*expect == Expect::Accepted).into());
        }
        if let Expect::Refused(Some(names)) = expect {
            let (clear, opaque) = (template(&format!("(?i){names}")), format!("(?i){}", diagnostics::opaque()));
            all.insert(message.into(), json!({"matches": clear, "not_matches": opaque}));
        }
        all
    }

    /// The expression for "the server said yes".
    pub(super) fn accepted(&self) -> String {
        match &self.profile.refusal {
            _ if self.is_sql() => "error == null".into(),
            Some(refusal) => {
                let fine: Value = refusal.unless.iter().cloned().chain([Value::Null]).collect();
                let found = format!("json | default(null) | jsonpath({})", quoted(&refusal.select.to_string()));
                format!("status < 300 and {found} | reject('in', {fine}) | list | length == 0")
            }
            None => "status < 300".into(),
        }
    }

    pub(super) fn expression(&self, reading: &Reading) -> String {
        match reading.source {
            Source::Location(after) => {
                format!("headers.location | capture({}) | urldecode", quoted(&Source::segment(after)))
            }
            _ => format!("{} | {}", if self.is_sql() { "rows" } else { "json" }, filters(reading)),
        }
    }

    /// The expression for a reading that is null if the request was refused, or its answer lacks the value.
    pub(super) fn if_accepted(&self, reading: &Reading) -> String {
        let whole = if let Source::Location(_) = reading.source { "headers.location" } else { "json" };
        let is_there = if self.is_sql() { String::new() } else { format!(" and {whole} is defined") };
        format!("({} | default(null)) if {}{is_there} else null", self.expression(reading), self.accepted())
    }
}

/// The filters by which an expression takes a reading from an answer.
pub fn filters(reading: &Reading) -> String {
    let measure = match reading.measure {
        Measure::First => " | first",
        Measure::Count => " | first | int",
        Measure::All => "",
        Measure::Sorted => " | sort",
        Measure::Length => " | length",
    };
    format!("jsonpath({}){measure}", quoted(&reading.select.to_string()))
}

/// The variables in these steps that stand for a generated name or UUID.
pub fn fresh_names(steps: &[Step]) -> Vec<String> {
    let names = input::variables_in(&serde_json::to_string(steps).unwrap_or_default());
    names.into_iter().filter(|name| name.starts_with("name") || name.starts_with("uuid")).collect()
}

/// Text as an expression, with mining's variables filled in.
pub(super) fn quoted(text: &str) -> String {
    let quoted = format!("'{}'", text.replace('\\', r"\\").replace('\'', r"\'"));
    input::VARIABLE.replace_all(&quoted, "' ~ $1 ~ '").into_owned()
}

/// An id from the server is percent-encoded when it is filled in.
fn url_template(url: &str) -> String {
    template_with(url, |name| if name.starts_with("id") { " | urlencode" } else { "" })
}

fn sql_literal(value: &Value, is_keyword: bool) -> String {
    match value {
        Value::Null | Value::Bool(_) | Value::Number(_) => value.to_string(),
        _ if is_keyword => input::plain(value),
        _ => format!("'{}'", input::plain(value).replace('\'', "''")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_our_variables_become_templates() {
        assert_eq!(template("${env.HOME} ⟦name1⟧ $⟦name2⟧"), "$${env.HOME} ${name1} ${'$'}${name2}");
        assert_eq!(url_template("⟦base⟧/⟬env.HOME}"), "${base}/⟬env.HOME}");
        assert_eq!(
            url_template(&format!("⟦base⟧/{}/⟦id1_0⟧", request::encoded("../@a?b"))),
            "${base}/..%2F%40a%3Fb/${id1_0 | urlencode}"
        );
    }
}
