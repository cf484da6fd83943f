//! The faults that are tried on one step's result.

use super::edits::{self, Part};
use super::output::{self, Output, REPLY, TOOL_CALLS, get};
use super::replay::{Change, Evaluation, Replay, Verdict};
use crate::expr::{self, Fields, Path, Value};
use crate::model::FaultKind;
use crate::steps::Limit;

/// How many of a step's fields are changed. Past this they are drawn at random.
const MOST_FIELDS: usize = 100;
const MOST_TOOL_CALLS: usize = 10;
const OF_A_FIELD: [FaultKind; 6] = [
    FaultKind::EmptyList,
    FaultKind::ShortList,
    FaultKind::FieldDropped,
    FaultKind::FieldNulled,
    FaultKind::FieldRetyped,
    FaultKind::FieldChanged,
];

pub struct Tried {
    pub kind: FaultKind,
    pub field: String,
    /// What was changed, as a sentence. It holds no value of the output.
    pub fault: String,
    pub verdict: Verdict,
}

/// The same output of another step, and a name for that step.
pub type Donor<'a> = (&'a str, Value);

pub struct Faults<'a> {
    pub replay: &'a Replay<'a>,
    pub result: &'a dyn Fields,
    pub limit: Limit<'a>,
    pub random: fastrand::Rng,
    /// Whether each field is changed too.
    pub with_fields: bool,
    pub tried: Vec<Tried>,
}

impl Faults<'_> {
    /// Tries every fault of each output. The two functions give a different output to swap in: that of another case,
    /// and that of another turn of this case.
    pub fn try_outputs<'d>(
        &mut self,
        of_another_case: &dyn Fn(&Output, &Value) -> Option<Donor<'d>>,
        of_another_turn: &dyn Fn(&Value) -> Option<Donor<'d>>,
    ) {
        let control = self.replay.evaluate(None);
        for output in Output::of(self.kind(), self.result) {
            let real = output.value(self.result).unwrap_or_default();
            if *output == TOOL_CALLS {
                self.tool_calls(&real, &control);
                continue;
            }
            let name = output.name();
            let mut replacements = self.stand_ins(output, &real);
            // Another case may well have got the same id, and then its output would serve this one too.
            if real.is_true() && !self.replay.site.only_passes_values_on() {
                replacements.extend(of_another_case(output, &real).map(|(case, other)| {
                    (FaultKind::OtherOutput, format!("`{name}` is that of another case, {case}"), other)
                }));
            }
            if *output == REPLY {
                replacements.extend(of_another_turn(&real).map(|(step, other)| {
                    (FaultKind::OtherTurn, format!("`reply` is that of another turn, in step {step}"), other)
                }));
            }
            for (kind, fault, value) in replacements {
                self.try_one(kind, &path(name, &[]), fault, &|replay| output.replaced(&value, replay), &control);
            }
            match output.data.and_then(|field| Some((field, get(self.result, field)?))) {
                Some((field, data)) => self.parts_of(output, field, &data),
                None if self.with_fields => self.lines_of(output, &real, &control),
                None => {}
            }
        }
    }

    fn kind(&self) -> &'static str {
        self.replay.site.step().key
    }

    fn try_one(
        &mut self,
        kind: FaultKind,
        field: &Path,
        fault: String,
        change: &dyn Fn(&Replay<'_>) -> Change,
        control: &Evaluation,
    ) {
        if self.replay.site.ignores(kind, field) {
            return;
        }
        let has_time = self.limit.check().is_ok();
        let verdict = if has_time { self.replay.verdict(&change(self.replay), control) } else { Verdict::Unknown };
        self.tried.push(Tried { kind, field: field.spell(field.keys.len()), fault, verdict });
    }

    /// A success becomes a failure, and a failure becomes a success or a crash.
    pub fn try_status(&mut self) {
        const PANIC: i32 = 101;
        let set = |field, value: Value| (field, Ok(value));
        let exit = |code: i32| vec![set("exit", code.into()), set("signal", ().into())];
        let status = |code: i32| vec![set("status", code.into())];
        let sql = |error: Value, rows| vec![set("error", error.clone()), set("error_code", error), ("rows", rows)];
        let no_answer = |field| (field, Err("there is no answer".to_owned()));
        let (keys, forms): (&'static [&'static str], _) =
            match (self.kind(), output::has_succeeded(self.kind(), self.result)) {
                ("run" | "sh", true) => (&["exit", "signal"], vec![exit(1), exit(PANIC)]),
                ("run" | "sh", false) => (&[], vec![exit(0), exit(PANIC)]),
                ("http", true) => (&["status"], vec![status(500), status(400)]),
                ("http", false) => (&[], vec![status(200), status(500)]),
                ("chat", true) if get(self.result, "status").is_some_and(|status| status.is_number()) => {
                    (&["status"], vec![[status(500), ["reply", "tools", "tool_names"].map(no_answer).into()].concat()])
                }
                ("mcp", true) => (&["is_error"], vec![vec![set("is_error", true.into())]]),
                ("mcp", false) => (&[], vec![vec![set("is_error", false.into()), set("error", ().into())]]),
                ("sql", true) => (&["error", "error_code"], vec![sql("internal error".into(), no_answer("rows").1)]),
                ("sql", false) => (&[], vec![sql(().into(), Ok(expr::list(Vec::new())))]),
                _ => return,
            };
        let (control, start) = (self.replay.evaluate(None), self.tried.len());
        for fields in forms {
            let (field, Ok(wrong)) = fields[0].clone() else { continue };
            if get(self.result, field).is_none_or(|real| real != wrong) {
                let change = Change { fields, fails_implied: keys, ..Change::default() };
                let fault = format!("`{field}` is {}", expr::json_text(&wrong));
                self.try_one(FaultKind::WrongStatus, &path(field, &[]), fault, &|_| change.clone(), &control);
            }
        }
        self.keep_the_worst(start);
    }

    /// The entries of `tried` from `start` on are variants of one fault, which is noticed only if all of them are.
    fn keep_the_worst(&mut self, start: usize) {
        let worst = self.tried.drain(start..).min_by_key(|tried| tried.verdict);
        self.tried.extend(worst);
    }

    /// Nothing, and an error's text, in the place of the output.
    fn stand_ins(&self, output: &Output, real: &Value) -> Vec<(FaultKind, String, Value)> {
        let (name, mut found) = (output.name(), Vec::new());
        if real.is_true() && !expr::is_list(real) {
            let nothing = if output.text.is_some() { "".into() } else { ().into() };
            found.push((FaultKind::EmptyOutput, format!("`{name}` is empty"), nothing));
        }
        // No error text is tried where no output is expected: in a quiet command whose files are checked, or a 204.
        let reads_files = self.replay.scope().readings.as_ref().is_some_and(|readings| !readings.is_empty());
        let may_speak = real.is_true() || (self.kind() != "http" && !reads_files);
        if output.text.is_some() && may_speak && output::has_succeeded(self.kind(), self.result) {
            let is_json = real.as_str().is_some_and(|text| text.trim_start().starts_with(['{', '[']));
            let text = if is_json { r#"{"error": "Error: internal error"}"# } else { "Error: internal error" };
            let fault = format!("`{name}` is an error message, though the step succeeds");
            found.push((FaultKind::ErrorText, fault, text.into()));
        }
        found
    }

    fn parts_of(&mut self, output: &Output, root: &str, data: &Value) {
        // A check of the text may fail only because the JSON is written anew, which this control shows.
        let control = self.replay.evaluate(Some(&output.with_data(data, self.replay)));
        let parts = edits::parts(data);
        // For a step that only saves values for later ones, a list inside its data is changed only under `--fields`.
        let is_about_output = !self.replay.site.only_passes_values_on();
        let main = edits::main_list(&parts).filter(|list| is_about_output || list.keys.is_empty() || self.with_fields);
        let mut chosen: Vec<(&Part, &[FaultKind])> = main.map(|list| (list, &OF_A_FIELD[..2])).into_iter().collect();
        if self.with_fields {
            let mut drawn = self.random.choose_multiple(0..parts.len(), MOST_FIELDS);
            drawn.sort_unstable();
            for part in drawn.into_iter().map(|index| &parts[index]) {
                let is_main = main.is_some_and(|main| main.keys == part.keys);
                chosen.push((part, &OF_A_FIELD[if is_main { 2 } else { 0 }..]));
            }
        }
        for (part, kinds) in chosen {
            let field = path(root, &part.keys);
            for kind in kinds {
                let start = self.tried.len();
                for changed in edits::apply(*kind, data, part) {
                    let fault = format!("`{}` {}", field.spell(part.keys.len()), predicate(*kind));
                    self.try_one(*kind, &field, fault, &|replay| output.with_data(&changed, replay), &control);
                }
                self.keep_the_worst(start);
            }
        }
    }

    /// Text has no fields, so it is changed as a whole and cut short.
    fn lines_of(&mut self, output: &Output, real: &Value, control: &Evaluation) {
        let Some(text) = real.as_str().filter(|text| !text.is_empty()) else { return };
        let shortened = text
            .trim_end()
            .rsplit_once('\n')
            .map(|(head, _)| (FaultKind::ShortList, "lacks its last line", head.into()));
        for (kind, what, value) in
            shortened.into_iter().chain([(FaultKind::FieldChanged, "has other text", edits::changed(real))])
        {
            let fault = format!("`{}` {what}", output.name());
            self.try_one(kind, &path(output.name(), &[]), fault, &|replay| output.replaced(&value, replay), control);
        }
    }

    fn tool_calls(&mut self, calls: &Value, control: &Evaluation) {
        for (index, call) in expr::children(calls).enumerate().take(MOST_TOOL_CALLS) {
            let name = expr::child(&call, &"name".into()).unwrap_or_default();
            let keys = [Value::from(index), "arguments".into()];
            let mut faults = vec![(FaultKind::ToolDropped, &keys[..1], "is dropped", Value::UNDEFINED)];
            if let Some(arguments) = expr::child(&call, &keys[1]) {
                let changed = Some(edits::changed(&arguments)).filter(|changed| !expr::equal(changed, &arguments));
                faults.extend(
                    changed.map(|changed| (FaultKind::ToolArguments, &keys[..], "has other arguments", changed)),
                );
            }
            for (kind, keys, what, new) in faults {
                let (fault, calls) =
                    (format!("tool call {}, of `{name}`, {what}", index + 1), edits::with(calls, keys, new));
                self.try_one(
                    kind,
                    &path("tools", keys),
                    fault,
                    &|replay| TOOL_CALLS.with_data(&calls, replay),
                    control,
                );
            }
        }
    }
}

fn path(root: &str, keys: &[Value]) -> Path {
    Path { root: root.to_owned(), keys: keys.to_vec(), tested: false }
}

fn predicate(kind: FaultKind) -> &'static str {
    match kind {
        FaultKind::EmptyList => "is an empty list",
        FaultKind::ShortList => "lacks an item",
        FaultKind::FieldDropped => "is dropped",
        FaultKind::FieldNulled => "is null",
        FaultKind::FieldRetyped => "has another type",
        _ => "has another value",
    }
}
