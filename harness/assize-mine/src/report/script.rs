//! A defect as a script that needs no Assize: curl and jq, or psql.

use std::fmt::Write;
use std::path::Path;

use anyhow::Result;
use serde_json::{Value, json};

use super::{Defect, Findings, URL_VARIABLE};
use crate::execute::Symptom;
use crate::probe::case::{Dialect, INTERNAL_ERROR, Request};
use crate::probe::follow_up::{Awaited, FAILED, PATIENCE, SUCCEEDED};
use crate::probe::{Call, Check, Expect, FollowUp, Measure, Part, Reading, Source, Step, Test, case, diagnostics};
use crate::{documents, input};

pub fn write(path: &Path, findings: &Findings, defect: &Defect) -> Result<()> {
    if findings.dialect.is_sql() {
        return documents::write_text(path, &psql(&findings.dialect, defect));
    }
    documents::write_text(path, &shell(findings, defect))?;
    Ok(assize_base::sys::make_executable(path)?)
}

fn one_line(text: &str) -> String {
    text.replace(char::is_control, " ")
}

/// One shell word, in which only our variables are expanded.
fn word(text: &str) -> String {
    let quoted = format!("'{}'", text.replace('\'', r"'\''"));
    let word = input::VARIABLE.replace_all(&quoted, r#"'"$$$1"'"#);
    let word = word.strip_prefix("''").filter(|rest| rest.starts_with('"')).unwrap_or(&word);
    word.strip_suffix("''").filter(|rest| rest.ends_with('"')).unwrap_or(word).to_owned()
}

/// JSON as a shell word. An id that the server gave keeps its type.
fn json_word(value: &Value) -> String {
    let mut text = value.to_string();
    for name in input::variables(value).iter().filter(|name| name.starts_with("id")) {
        text = text.replace(&format!("\"{}\"", input::variable(name)), &input::variable(&format!("{name}_json")));
    }
    word(&text)
}

fn shell(findings: &Findings, defect: &Defect) -> String {
    let (dialect, steps) = (&findings.dialect, &defect.probe.steps);
    let mut script = format!("#!/bin/sh\n# {}\n# {}\n", one_line(&defect.finding.endpoint), one_line(&defect.title()));
    script.push_str("# Usage: give the server's address. Needs curl and jq. Exits 1 if the defect is there, 0 if not, 2 if it can't tell.\n");
    let _ = writeln!(script, "base=${{1:-${URL_VARIABLE}}}");
    let _ = match &findings.run.state.options.url {
        Some(url) => writeln!(script, "[ -n \"$base\" ] || base={}", word(url.trim_end_matches('/'))),
        None => writeln!(script, "[ -n \"$base\" ] || {{ echo \"usage: $0 URL\"; exit 2; }}"),
    };
    script += "command -v curl >/dev/null && command -v jq >/dev/null || { echo 'this needs curl and jq'; exit 2; }\n";
    for variable in dialect.headers.values() {
        let _ = writeln!(script, "[ -n \"${variable}\" ] || {{ echo '{variable} is not set'; exit 2; }}");
    }
    script.push_str(include_str!("prelude.sh"));
    let headers: String =
        dialect.headers.iter().map(|(name, variable)| format!(" -H \"{name}: ${variable}\"")).collect();
    let _ = writeln!(script, "call() {{ curl -sS -g -m {}{headers} \"$@\"; }}", dialect.timeout);
    let no_refusal = dialect.profile.refusal.as_ref().map(|refusal| {
        let filter = format!("{} - {} - [null] | length", refusal.select.jq(), Value::from(refusal.unless.clone()));
        format!(" && ! pick {} | grep -q '^[1-9]'", word(&filter))
    });
    let _ = writeln!(script, "accepted() {{ survived && [ \"$status\" -lt 300 ]{}; }}", no_refusal.unwrap_or_default());
    script.push_str("call -o /dev/null \"$base/\" || untested\n");
    let title = word(&one_line(&defect.title()));
    if defect.finding.symptom == Symptom::Crashed {
        // A later request that can't be sent is how a crash shows.
        let _ = writeln!(script, "unsent() {{ call -o /dev/null \"$base/\" || reproduced {title}; untested; }}");
    }
    for name in case::fresh_names(steps) {
        let value = if name.starts_with("uuid") { "$(hex 8)-0000-4000-8000-$(hex 12)" } else { "n$(hex 7)" };
        let _ = writeln!(script, "{name}={value}");
    }
    let numbered: Vec<(usize, &Step)> = steps.iter().enumerate().collect();
    for group in numbered.chunk_by(|(_, one), (_, next)| one.together && next.together) {
        script.push('\n');
        for guard in group.iter().filter_map(|(_, step)| has_ids(&step.call)) {
            let _ = writeln!(script, "{guard} || untested");
        }
        for (index, step) in group {
            script += &send(dialect, &(index + 1).to_string(), &step.call);
            script += if group.len() > 1 { " &\n" } else { "\n" };
        }
        script.push_str(if group.len() > 1 { "wait\n" } else { "" });
        // A verdict ends the script, so the undos of a whole group are noted before any of its steps is judged.
        for (index, step) in group {
            after(&mut script, dialect, index + 1, step);
            if group.len() > 1 {
                let _ = writeln!(script, "status_{0}=$status body_{0}=$body", index + 1);
            }
        }
        let is_failing = group.iter().any(|(index, _)| *index == defect.finding.step);
        for (index, step) in group {
            let is_used = step.part == Part::Subject && steps[index + 1..].iter().any(|later| later.part == Part::Use);
            if group.len() > 1 {
                let _ = writeln!(script, "status=$status_{0} body=$body_{0}", index + 1);
            }
            // Being turned away leaves the script without a verdict, unless it is part of the defect.
            if !defect.outcome.steps.iter().any(|seen| seen.step == *index && seen.is_turned_away()) {
                script.push_str("require_access\n");
            }
            if let Some(telltale) = defect.seen.telltale.as_ref().filter(|_| *index == defect.finding.step) {
                let _ = writeln!(script, "says {} && reproduced {title}", word(telltale));
            }
            let otherwise = if is_failing { format!("reproduced {title}") } else { "untested".into() };
            if step.is_patient && !step.checks.is_empty() {
                let again = send(dialect, &(index + 1).to_string(), &step.call);
                let _ = writeln!(
                    script,
                    "{{ {}; }} || {{ sleep {PATIENCE}; {again}; look {}; }}",
                    conditions(step),
                    index + 1
                );
            }
            let _ = writeln!(script, "{{ {}; }} || {otherwise}", conditions(step));
            script.push_str(if is_used { "accepted || fine\n" } else { "" });
        }
    }
    if defect.finding.symptom == Symptom::Crashed {
        let _ = writeln!(script, "\nsleep 1\ncall -o /dev/null \"$base/\" || reproduced {title}");
    }
    script + "fine\n"
}

fn send(dialect: &Dialect, label: &str, call: &Call) -> String {
    let Some(Request::Http { method, url, headers, json, text }) = dialect.request(call) else { return ":".into() };
    let mut line = format!("send {label} {method} {}", word(&url));
    for (name, value) in &headers {
        let _ = write!(line, " -H {}", word(&format!("{name}: {}", input::plain(value))));
    }
    let _ = match (json, text) {
        (Some(json), _) => write!(line, " --data-raw {}", json_word(&json)),
        (_, Some(text)) => write!(line, " --data-raw {}", word(&text)),
        _ => Ok(()),
    };
    line
}

/// The condition that the server gave each id that a call needs. With an empty id, a DELETE could remove everything.
fn has_ids(call: &Call) -> Option<String> {
    let ids = input::variables(&call.input).into_iter().filter(|name| name.starts_with("id"));
    let words: String = ids.map(|name| format!(" \"${name}\"")).collect();
    (!words.is_empty()).then(|| format!("has_ids{words}"))
}

/// The condition for a call that follows the last write: its undo or its follow-up.
fn is_due(call: &Call) -> String {
    has_ids(call).map_or("accepted".into(), |has_ids| format!("accepted && {has_ids}"))
}

/// Reads a step's answer, saves from it, and notes how to undo it.
fn after(script: &mut String, dialect: &Dialect, number: usize, step: &Step) {
    let _ = writeln!(script, "look {number}");
    let save = |script: &mut String, is_followed: bool| {
        for (name, reading) in step.saves.iter().filter(|(_, it)| (it.source == Source::FollowUp) == is_followed) {
            let _ = match reading.source {
                Source::Location(after) => {
                    writeln!(script, "{name}=$(located {number} {after}) {name}_json=\\\"${name}\\\"")
                }
                _ => writeln!(script, "{name}=$(pick -r {0}) {name}_json=$(pick {0})", word(&filter(reading))),
            };
        }
    };
    save(script, false);
    if let Some(follow_up) = &step.follow_up {
        *script += &follow(dialect, step, follow_up);
        save(script, true);
    }
    if let Some(undo) = &step.undo {
        let _ = writeln!(script, "undo_{number}() {{ {}; }}", send(dialect, "undo", undo));
        let _ = writeln!(script, "{} && undo=\"undo_{number}; $undo\"", is_due(undo));
    }
}

/// Polls until a write has ended, and leaves a status that says how: see `await` in the prelude.
fn follow(dialect: &Dialect, step: &Step, follow_up: &FollowUp) -> String {
    let holds = |filter: String| format!("pick -e {} >/dev/null", word(&filter));
    let (done, failed) = match &follow_up.awaits {
        Awaited::Task(state) => {
            let is_in = |words: &[&str]| {
                format!("({} | .[0] | tostring | ascii_downcase | IN({}[]))", state.jq(), json!(words))
            };
            let has_error = format!("({} and .error != null)", is_in(&["true"]));
            (holds(is_in(&SUCCEEDED)), holds(format!("{} or {has_error}", is_in(&FAILED))))
        }
        Awaited::Thing => ("accepted".into(), "false".into()),
        Awaited::Listed(item) => (holds(format!("{} | length > 0", item.jq())), "false".into()),
    };
    let if_lost = match step.expect {
        _ if !follow_up.allowed(&step.expect).contains(&"lost") => 599,
        Expect::Refused(_) => 400,
        _ => 200,
    };
    let is_due = is_due(&follow_up.call);
    let (poll, tries) = (send(dialect, "wait", &follow_up.call), follow_up.patience(dialect) * 5);
    format!(
        "poll() {{ {poll}; }}\nis_done() {{ {done}; }}\nhas_failed() {{ {failed}; }}\n{is_due} && await {tries} {if_lost}\n"
    )
}

fn filter(reading: &Reading) -> String {
    let measure = match reading.measure {
        Measure::First => " | .[0]",
        Measure::Count => " | .[0] | tonumber",
        Measure::All => "",
        Measure::Sorted => " | sort",
        Measure::Length => " | length",
    };
    reading.select.jq() + measure
}

fn conditions(step: &Step) -> String {
    let mut conditions = vec![match &step.expect {
        Expect::Accepted => "accepted".to_owned(),
        Expect::Survives => "survived".to_owned(),
        Expect::Refused(None) => "refused".to_owned(),
        Expect::Refused(Some(names)) => {
            format!("refused && says {} && ! says {}", word(names), word(&diagnostics::opaque()))
        }
    }];
    for Check { reading, test } in &step.checks {
        let (comparison, operand) = match test {
            Test::Equals(value) => (". == $x".to_owned(), json_word(value)),
            Test::Has(value) => ("any(. == $x)".to_owned(), json_word(value)),
            Test::Lacks(value) => ("all(. != $x)".to_owned(), json_word(value)),
            Test::AtLeast(least) => (". >= $x".to_owned(), least.to_string()),
            Test::AtMost(most) => (". <= $x".to_owned(), most.to_string()),
            Test::Below(saved) => (". < $x".to_owned(), format!("\"${saved}\"")),
            Test::Exceeds(saved, by) => (format!(". == $x + ({by})"), format!("\"${saved}\"")),
        };
        let test = word(&format!("{} | {comparison}", filter(reading)));
        conditions.push(format!("pick -e --argjson x {operand} {test} >/dev/null"));
    }
    conditions.join(" && ")
}

fn psql(dialect: &Dialect, defect: &Defect) -> String {
    let statement = |call: &Call| match dialect.request(call) {
        Some(Request::Sql(sql)) => input::substitute_text(&sql, &|name| Some(format!("mre_{name}").into())) + ";\n",
        _ => String::new(),
    };
    let mut script =
        format!("-- {}: {}\n-- Usage: psql URL -f this-file\n", defect.finding.endpoint, one_line(&defect.title()));
    let setup = dialect.profile.setup.iter().filter_map(|step| step["sql"]["query"].as_str());
    for sql in setup.chain(dialect.profile.session.iter().map(String::as_str)) {
        let _ = writeln!(script, "{sql};");
    }
    for (index, step) in defect.probe.steps.iter().enumerate() {
        script.push_str(&statement(&step.call));
        if index == defect.finding.step {
            let condition = match (&step.expect, defect.finding.symptom) {
                (_, Symptom::Accepted) => "NOT (:ERROR)".to_owned(),
                (Expect::Refused(Some(names)), Symptom::Vague) => {
                    format!("(:ERROR AND :'LAST_ERROR_MESSAGE' !~* '{}')", names.replace('\'', "''"))
                }
                (_, Symptom::Failed) => format!("(:'SQLSTATE' = '{INTERNAL_ERROR}')"),
                _ => {
                    let expected = one_line(&defect.discrepancy()).replace('\\', r"\\").replace('\'', "''");
                    let _ = writeln!(script, "\\echo 'When this was found: {expected}'");
                    continue;
                }
            };
            script +=
                &format!("SELECT CASE WHEN {condition} THEN 'REPRODUCED' ELSE 'Not reproduced.' END AS result;\n");
        }
    }
    script + &defect.probe.steps.iter().rev().filter_map(|step| step.undo.as_ref()).map(statement).collect::<String>()
}
