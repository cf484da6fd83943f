//! Findings and runs over time. The tests that take a [`Store`] hold on files and on PostgreSQL alike.

use std::process::Stdio;

use serde_json::{Value, json};

use crate::support::{Outcome, Project, Server, real_system, reply};

const CASES: &str = r#"
cases:
  a:
    steps:
      - {name: gate, run: "test ${env.STATE} != stops"}
      - {name: check, if: env.STATE != 'left_out', run: printenv STATE, expect: {stdout: good}}
  b: {steps: [{run: "true"}]}
"#;

/// A database's URL, or none for files.
struct Store(Option<String>);

impl Store {
    fn project(&self, cases: &str) -> Project {
        Project::new(cases).env("EVAL_DATABASE_URL", self.0.clone().unwrap_or_default())
    }
}

fn run_in(project: &Project, state: &str, times: usize) {
    (0..times).for_each(|_| _ = project.assize_with(&["run"], &[("STATE", state)]).never_says("warning"));
}

fn items(project: &Project) -> Vec<Value> {
    let listed: Value =
        serde_json::from_str(&project.assize(&["feedback", "--all", "--json"]).exits(0).stdout).unwrap();
    listed["items"].as_array().unwrap().clone()
}

/// Of the finding about the step `check`.
fn state(project: &Project) -> Value {
    let item = items(project).into_iter().find(|item| item["identity"]["step"] == "check").unwrap();
    json!([item["state"], item["times_seen"]])
}

fn a_finding_escalates_resolves_and_reopens(store: &Store) {
    let project = store.project(CASES);
    run_in(&project, "bad", 2);
    assert_eq!(state(&project), json!(["open", 2]));
    run_in(&project, "worse", 1);
    assert_eq!(state(&project), json!(["persistent", 3]));
    assert!(project.read("results/latest/report.md").contains("## Persistent findings"));

    run_in(&project, "good", 2);
    run_in(&project, "stops", 1);
    run_in(&project, "left_out", 1);
    project.assize(&["run", "t::b"]).exits(0);
    project.assize(&["report", "previous"]).exits(0);
    assert_eq!(state(&project), json!(["persistent", 3]), "none of those was an absence");
    run_in(&project, "good", 1);
    assert_eq!(state(&project), json!(["resolved", 3]));
    run_in(&project, "bad", 2);
    assert_eq!(state(&project), json!(["needs_human", 5]));

    let id = items(&project)[0]["id"].as_str().unwrap().to_owned();
    project.assize(&["feedback", "resolve", &id[..6], "--note", "mended in the product"]).exits(0);
    project.assize(&["feedback", "show", &id]).says("resolved").says("mended in the product");
    project.assize(&["feedback", "show", "nope"]).exits(2);
    run_in(&project, "bad", 1);
    assert_eq!(state(&project), json!(["needs_human", 6]));
}

fn shard_suite() -> String {
    let cases: String = (0..24)
        .map(|n| format!("  c{n}: {{steps: [{{run: [sh, -c, 'printf \"\\0\"; test {n} -ge 6']}}]}}\n"))
        .collect();
    format!("cases:\n{cases}")
}

fn four_shards_give_one_run(store: &Store) {
    let project = store.project(&shard_suite()).env("EVAL_RUN_ID", "build/7");
    let start =
        |part| project.command(&["run", "--shard", &format!("{part}/4")]).stdout(Stdio::null()).spawn().unwrap();
    (1..=4).map(start).collect::<Vec<_>>().into_iter().for_each(|mut shard| _ = shard.wait().unwrap());
    assert_eq!(project.assize(&["report"]).exits(1).says("run build/7 failed: 18 passed, 6 failed").records.len(), 24);
    assert_eq!(project.assize(&["runs"]).stdout.lines().count(), 1);
    assert_eq!(items(&project).iter().map(|item| &item["times_seen"]).collect::<Vec<_>>(), [1; 6]);
}

fn runs_are_compared_and_failures_rerun(store: &Store) {
    let cases = r#"
cases:
  breaks: {steps: [{run: "test ${env.STATE} = old"}]}
  mends: {steps: [{run: "test ${env.STATE} = new"}]}
  slows: {steps: [{sleep: "${'1500ms' if env.STATE == 'new' else '1ms'}"}]}
  wobbles: {attempts: 2, steps: [{run: [sh, -c, "rmdir once || ! mkdir once"]}]}
"#;
    let project = store.project(cases);
    for state in ["old", "new"] {
        project.assize_with(&["run"], &[("STATE", state), ("EVAL_RUN_ID", state)]);
    }
    let compared: Value =
        serde_json::from_str(&project.assize(&["compare", "old", "new", "--json"]).exits(1).stdout).unwrap();
    let changes: Vec<_> =
        compared["changes"].as_array().unwrap().iter().map(|change| json!([change["kind"], change["case"]])).collect();
    for wanted in
        [["newly_failing", "t::breaks"], ["slower", "t::slows"], ["flaky", "t::wobbles"], ["fixed", "t::mends"]]
    {
        assert!(changes.contains(&json!(wanted)), "{changes:?}");
    }
    project.assize(&["compare", "new", "latest"]).exits(0).says("0 regressions");
    project.assize(&["compare", "old", "nope"]).exits(2).says("assize runs");
    assert_eq!(project.assize_with(&["run", "--failed"], &[("STATE", "old")]).exits(0).names(), ["t::breaks"]);
    project.assize(&["run", "--failed"]).exits(0).says("no case failed");
}

const STORE_TESTS: [fn(&Store); 3] =
    [a_finding_escalates_resolves_and_reopens, four_shards_give_one_run, runs_are_compared_and_failures_rerun];

#[test]
fn the_store_tests_hold_on_files() {
    STORE_TESTS.iter().for_each(|test| test(&Store(None)));
}

#[test]
fn shards_from_several_machines_merge_into_one_run() {
    let (machines, project) = ([1, 2].map(|_| Project::new(&shard_suite())), Project::new(""));
    let folders = machines.each_ref().map(|machine| machine.path("results").to_str().unwrap().to_owned());
    machines[0].assize(&["run", "--shard", "1/2"]);
    machines[1].assize(&["run", "--shard", "2/2"]);
    project.assize(&["merge", "--id", "all", &folders[0]]).exits(1).says("no results from shard 2/2");
    for _ in 0..2 {
        assert_eq!(
            project
                .assize(&["merge", "--id", "all", &folders[0], &folders[1]])
                .says("failed: 18 passed, 6 failed")
                .records
                .len(),
            24
        );
    }
    machines[0].assize(&["merge", &folders[0], &folders[1]]);
    for counted in [&project, &machines[0]] {
        assert_eq!(items(counted).iter().map(|item| &item["times_seen"]).collect::<Vec<_>>(), [1; 6]);
    }
}

#[test]
fn neither_merging_nor_lost_records_turn_a_failure_green() {
    let (failing, passing) = (Project::new(CASES), Project::new(CASES));
    run_in(&failing, "bad", 1);
    run_in(&passing, "good", 2);
    passing
        .assize(&["merge", "results", failing.path("results").to_str().unwrap()])
        .exits(1)
        .says("its failure in run");
    assert_eq!(passing.assize_with(&["run", "--failed"], &[("STATE", "good")]).names(), ["t::a"]);

    run_in(&failing, "bad", 1);
    let kept =
        failing.read("results/latest/cases.jsonl").lines().filter(|line| !line.contains("t::a")).collect::<String>();
    failing.write("results/latest/cases.jsonl", kept + "\n");
    for command in [&["compare"][..], &["merge", "--id", "m", "results"], &["report"], &["report"]] {
        failing.assize(command).exits(1).says("the records of 1 case are gone");
    }
}

/// Machines that have each run [`CASES`], in this order, under an id and in a state.
fn machines<const N: usize>(runs: [(&str, &str); N]) -> [Project; N] {
    runs.map(|(id, state)| {
        let machine = Project::new(CASES).env("EVAL_RUN_ID", id);
        run_in(&machine, state, 1);
        machine
    })
}

fn merge(into: &Project, id: &str, machines: &[&Project]) -> Outcome {
    let folders: Vec<_> = machines.iter().map(|machine| machine.path("results").display().to_string()).collect();
    into.assize(&Vec::from_iter(["merge", "--id", id].into_iter().chain(folders.iter().map(String::as_str))))
}

#[test]
fn a_retry_makes_up_only_for_its_own_runs_failure_in_any_order() {
    let [a, b, retry] = &machines([("a", "bad"), ("b", "bad"), ("b", "good")]);
    for order in [[a, b, retry], [a, retry, b], [b, a, retry], [b, retry, a], [retry, a, b], [retry, b, a]] {
        merge(&Project::new(""), "all", &order).exits(1).says("t::a is passed in run b, but its failure in run a is");
    }
    merge(&Project::new(""), "all", &[retry, b]).exits(0).never_says("is kept");
}

#[test]
fn merging_into_a_stored_run_keeps_the_failures_of_both() {
    let [failing, passing] = &machines([("a", "bad"), ("b", "good")]);
    for [first, second] in [[failing, passing], [passing, failing]] {
        let project = Project::new("");
        merge(&project, "all", &[first]);
        let lines = merge(&project, "all", &[second]).exits(1).says("is kept").records.len();
        assert_eq!(merge(&project, "all", &[first, second]).exits(1).records.len(), lines);
    }
    merge(passing, "b", &[failing]).exits(1).says("1 passed, 1 failed");
}

#[test]
fn a_pass_rate_excuses_no_other_runs_error() {
    let cases = "cases: {a: {pass_rate: 0.5, examples: {a: 'true', b: '${env.LAST}'}, steps: [{run: '${example}'}]}}";
    let [erring, excused] = &[("no-such-program", 1), ("false", 0)].map(|(last, status)| {
        let machine = Project::new(cases).env("LAST", last);
        machine.run().exits(status);
        machine
    });
    merge(&Project::new(""), "all", &[erring, excused]).exits(1).says("1 error");
}

#[test]
fn compare_says_why_it_fails_without_a_regression() {
    let project = Project::new(&shard_suite().replace("-ge 6", "-ge 0"));
    for (id, shard) in [("whole", "1/1"), ("half", "1/2")] {
        project.assize_with(&["run", "--shard", shard], &[("EVAL_RUN_ID", id)]).exits(0);
    }
    let problem = "run half is incomplete: it has no results from shard 2/2";
    project.assize(&["compare", "whole", "half"]).exits(1).says(&format!("can't be relied on:\n  {problem}"));
    let verdict = |a, b| {
        let document: Value = serde_json::from_str(&project.assize(&["compare", a, b, "--json"]).stdout).unwrap();
        json!([document["passed"], document["problems"]])
    };
    assert_eq!(verdict("whole", "half"), json!([false, [problem]]));
    assert_eq!(verdict("half", "half"), json!([true, []]));
}

#[test]
fn json_keeps_control_characters_but_shows_none_to_a_terminal() {
    let project = Project::new(CASES).env("STATE", "bad");
    project.run().exits(1);
    let (id, note) = (items(&project)[0]["id"].as_str().unwrap().to_owned(), "a\u{7f}\u{9b}b");
    project.assize(&["feedback", "resolve", &id, "--note", note]).exits(0);
    project.assize(&["feedback", "--all", "--json"]).never_says("\u{9b}");
    assert_eq!(items(&project)[0]["note"], note);
}

#[test]
fn lost_output_is_an_error_but_a_closed_pipe_is_not() {
    let project = Project::new(CASES);
    for args in [&["runs", "--json"][..], &["runs"], &["schema"]] {
        let printing_to = |stdout: Stdio| {
            let output = project.command(args).stdout(stdout).output().unwrap();
            (output.status.code(), String::from_utf8(output.stderr).unwrap())
        };
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        assert_eq!(printing_to(writer.into()), (Some(0), String::new()));
        if cfg!(target_os = "linux") {
            let (status, said) = printing_to(std::fs::File::options().write(true).open("/dev/full").unwrap().into());
            assert!(status == Some(2) && said.contains("can't write to standard output"), "{args:?}: {said}");
        }
    }
}

#[test]
fn only_a_model_can_clear_what_a_model_found() {
    let model = Server::start(|request| {
        let findings = if request.body.contains("rude") {
            json!([{"severity": "low", "kind": "format", "step": 1, "message": fastrand::u64(..).to_string()}])
        } else {
            json!([])
        };
        reply(200, &[], json!({"choices": [{"finish_reason": "stop", "message": {"content": json!({"findings": findings}).to_string()}}]}).to_string())
    });
    let project = Project::new("cases: {a: {judge: true, steps: [{name: check, run: printenv STATE}]}}");
    let project = project
        .env("EVAL_JUDGE__BACKEND", "openai")
        .env("EVAL_JUDGE__MODEL", "m")
        .env("EVAL_JUDGE__BASE_URL", &model.url);
    let judged = |state| {
        _ = project.assize_with(&["run", "--no-cache"], &[("STATE", state), ("EVAL_AGENT_JUDGE", "1")]).exits(0)
    };
    ["rude"; 2].into_iter().for_each(judged);
    run_in(&project, "kind", 3);
    assert_eq!(state(&project), json!(["open", 2]));
    ["kind"; 3].into_iter().for_each(judged);
    assert_eq!(state(&project), json!(["resolved", 2]));

    project.assize_with(&["run"], &[("STATE", "rude")]);
    project.assize(&["compare", "--judge"]).exits(0).says("a little worse, says the judge (1)");
}

#[test]
fn a_damaged_feedback_file_is_set_aside() {
    let project =
        Project::new(CASES).env("STATE", "bad").file("results/feedback.json", "{\"format\": 1, \"items\": [oops");
    project.assize(&["feedback"]).exits(2).says("is damaged");
    project.run().says("it was set aside as results/feedback.json.damaged-");
    assert!(project.everything_in("results").contains("[oops"));
    assert_eq!(state(&project), json!(["open", 1]));
}

#[test]
fn keep_runs_prunes_but_spares_what_a_database_still_lacks() {
    let project = Project::new(CASES).env("STATE", "good").env("EVAL_KEEP_RUNS", 2);
    let stored = || std::fs::read_dir(project.path("results/runs")).unwrap().count();
    run_in(&project, "good", 3);
    assert_eq!(stored(), 2);
    let down = [("EVAL_DATABASE_URL", "postgres://me:hunter22@127.0.0.1:9/x")];
    project.assize_with(&["run"], &down).exits(0).says("`assize push` uploads").never_says("hunter22");
    project.assize_with(&["push"], &down).exits(2);
    assert_eq!(stored(), 3);
    assert!(
        project.read("results/latest/report.md").contains("can't use the database")
            && !project.everything_in("results").contains("hunter22")
    );
}

#[test]
fn the_webhook_hears_of_a_failed_run_once_and_of_a_finding_that_needs_a_person() {
    let hook = Server::start(|_| reply(200, &[], ""));
    let project = Project::new(CASES).env("EVAL_WEBHOOK", format!("{}/T0KEN", hook.url));
    run_in(&project, "good", 1);
    run_in(&project, "<!channel>", 6);
    project.assize(&["report"]);
    let messages: Vec<Value> =
        hook.requests().iter().map(|request| serde_json::from_str(&request.body).unwrap()).collect();
    assert_eq!(
        messages.iter().map(|message| message["events"].as_array().unwrap().len()).collect::<Vec<_>>(),
        [1, 1, 1, 1, 2, 1]
    );
    assert!(
        messages[4]["text"].as_str().unwrap().contains("Needs a person: t::a")
            && messages[4]["text"].as_str().unwrap().contains("&lt;!channel")
    );
    assert!(!project.everything_in("results").contains("T0KEN"));
}

mod real_postgres {
    use super::*;

    fn execute(url: &str, query: &str) {
        Project::new("cases: {a: {steps: [{sql: {url: '${env.URL}', query: '${env.QUERY}'}}]}}")
            .env("URL", url)
            .env("QUERY", query)
            .run()
            .exits(0);
    }

    fn fresh_database(variable: &str) -> Store {
        let (server, name) = (real_system(variable), format!("history_{}", fastrand::u64(..)));
        execute(&server, &format!("CREATE DATABASE {name}"));
        Store(Some(format!("{}/{name}", server.rsplit_once('/').unwrap().0)))
    }

    #[test]
    #[ignore = "needs PostgreSQL at ASSIZE_TEST_POSTGRES_URL"]
    fn the_store_tests_hold_on_postgres() {
        STORE_TESTS.iter().for_each(|test| test(&fresh_database("ASSIZE_TEST_POSTGRES_URL")));
    }

    #[test]
    #[ignore = "needs PgBouncer in transaction mode at ASSIZE_TEST_PGBOUNCER_URL"]
    fn the_history_works_through_pgbouncer() {
        for test in STORE_TESTS {
            test(&fresh_database("ASSIZE_TEST_PGBOUNCER_URL"));
        }
        machines_share_one_history(&fresh_database("ASSIZE_TEST_PGBOUNCER_URL"));
    }

    #[test]
    #[ignore = "needs PostgreSQL at ASSIZE_TEST_POSTGRES_URL"]
    fn machines_share_one_history_and_catch_up_with_push() {
        machines_share_one_history(&fresh_database("ASSIZE_TEST_POSTGRES_URL"));
    }

    fn machines_share_one_history(store: &Store) {
        let [first, second, reader] = [1, 2, 3].map(|_| store.project(&shard_suite()).env("EVAL_RUN_ID", "7"));
        first.assize(&["run", "--shard", "1/2"]);
        second
            .assize_with(&["run", "--shard", "2/2"], &[("EVAL_DATABASE_URL", "postgres://127.0.0.1:9/x")])
            .says("assize push");
        reader.assize(&["runs"]).says("incomplete");
        second.assize(&["push"]).exits(0).says("1 run uploaded");
        second.assize(&["push"]).exits(0).says("0 runs uploaded");
        reader.assize(&["report", "7"]).exits(1).says("run 7 failed: 18 passed, 6 failed");
        assert_eq!(items(&reader).iter().map(|item| &item["times_seen"]).collect::<Vec<_>>(), [1; 6]);

        // What a machine has only fetched must not overwrite what another has run since.
        second.assize(&["report", "7"]);
        first.write("cases/t.yaml", shard_suite().replace("-ge 6", "-ge 99"));
        first.assize(&["run", "--shard", "1/2"]);
        let worse = reader.assize(&["report", "7"]).stdout;
        second.assize(&["run", "--shard", "2/2"]);
        assert_eq!(reader.assize(&["report", "7"]).never_says("18 passed").stdout, worse);

        execute(store.0.as_ref().unwrap(), "INSERT INTO assize.migrations VALUES (99)");
        reader.assize(&["push"]).exits(2).says("version 99");
    }

    #[test]
    #[ignore = "needs PostgreSQL at ASSIZE_TEST_POSTGRES_URL"]
    fn no_machine_erases_a_failure_by_skipping_the_case() {
        let store = fresh_database("ASSIZE_TEST_POSTGRES_URL");
        let cases =
            "cases: {a: {markers: [wait_for_env: [HAVE]], steps: [{run: 'false'}]}, b: {steps: [{run: 'true'}]}}";
        let [failing, late, skipping, reader] = [1, 2, 3, 4].map(|_| store.project(cases));
        failing.assize_with(&["run"], &[("EVAL_RUN_ID", "one"), ("HAVE", "1")]).exits(1);
        // This failure is older than the skip, but reaches the database after it.
        late.assize_with(&["run"], &[("EVAL_RUN_ID", "two"), ("HAVE", "1"), ("EVAL_DATABASE_URL", "")]).exits(1);
        for id in ["one", "two"] {
            skipping.assize_with(&["run"], &[("EVAL_RUN_ID", id)]).says("1 skipped");
        }
        late.assize(&["push"]).exits(0);
        for (machine, id) in [(&reader, "one"), (&reader, "two"), (&skipping, "one"), (&skipping, "two")] {
            machine.assize(&["report", id]).exits(1).says("1 passed, 1 failed");
        }
        skipping.assize(&["run", "t::b"]).exits(0);
        assert_eq!(store.project(cases).assize_with(&["run", "--failed"], &[("HAVE", "1")]).exits(1).names(), ["t::a"]);
    }
}

#[test]
fn a_run_of_nextest_is_the_previous_one_before_it_has_a_report() {
    let project = Project::new(CASES);
    run_in(&project, "bad", 1);
    for (id, state) in [("first", "good"), ("second", "bad")] {
        project.assize_with(&["run"], &[("NEXTEST", "1"), ("NEXTEST_RUN_ID", id), ("STATE", state)]);
    }
    project.assize(&["compare"]).exits(1).says("newly failing");
}
