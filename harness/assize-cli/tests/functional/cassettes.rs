//! Recording calls to models, and replaying them.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use crate::support::*;

const KEY: &str = "sk-live-0123456789abcdef";

/// A model that streams the last message back three characters at a time, after the number of the request.
fn parrot() -> Server {
    let count = AtomicUsize::new(0);
    Server::start(move |request| {
        let body: Value = serde_json::from_str(&request.body).unwrap();
        let said = body["messages"].as_array().unwrap().last().unwrap()["content"].as_str().unwrap();
        let text: Vec<_> = format!("{}: {said}", count.fetch_add(1, Ordering::Relaxed) + 1).chars().collect();
        let event = |(index, piece): (usize, &[char])| {
            let mut delta = json!({"content": String::from_iter(piece)});
            if index < 2 {
                delta["role"] = "assistant".into();
            }
            format!("data: {}\n\n", json!({"choices": [{"index": 0, "delta": delta}]}))
        };
        let stream = text.chunks(3).enumerate().map(event).collect::<String>() + "data: [DONE]\n\n";
        reply(200, &["Content-Type: text/event-stream", "Set-Cookie: session=crumbs-0123456789"], stream)
    })
}

/// Each way in which a call reaches a model: from a `chat` step itself, and through a gateway.
fn both_ways(model: &Server, cases: &str) -> [Project; 2] {
    let agent = r#"
agents:
  bot:
    protocol: openai
    url: URL/v1
    model: m
    system: "Be kind.\n${env.RULE or 'Be brief.'}"
    ignore: ['order-\d+', seed]
    options: {seed: "${env.SEED or 1}"}
"#;
    let direct = agent.replace("URL", "${env.UPSTREAM}") + "    api_key: ${env.BOT_KEY}\n";
    let through = agent.replace("URL", "${model.url}")
        + r#"    api_key: ${env.BOT_KEY or 'none'}
fixtures:
  model:
    scope: run
    steps: [{gateway: {upstream: "${env.UPSTREAM}", ignore: ['order-\d+', seed]}, save: {url: url}}]
defaults: {needs: [model]}
"#;
    [direct, through].map(|start| Project::new(&(start + cases)).env("UPSTREAM", &model.url))
}

fn record(project: &Project) -> Outcome {
    project.assize_with(&["run", "--record"], &[("BOT_KEY", KEY)])
}

#[test]
fn a_replay_sends_nothing_needs_no_key_and_has_this_runs_values() {
    let cases = r#"
cases:
  echo:
    steps:
      - save: {said: "[unique, tmp, 'port', free_port(), root, 'order-' ~ (env.SEED or 1), env.DB_PASSWORD] | join(' ')"}
      - chat: ${said}
        expect: {reply: {ends_with: ": ${said}"}, chunks: {gt: 20}, model_calls: {length: 1}}
"#;
    let model = parrot();
    for project in both_ways(&model, cases) {
        let secrets = [("BOT_KEY", KEY), ("DB_PASSWORD", "correct horse")];
        project.assize_with(&["run", "--record"], &secrets).exits(0).never_says("replayed");
        let stored = project.read("cases/cassettes/t.echo.json");
        for secret in [KEY, "correct", "horse", "crumbs", "my project"] {
            assert!(!stored.contains(secret), "{secret} in {stored}");
        }
        assert!(stored.lines().count() < 80 && stored.contains("[assize:tmp] port [assize:port 1]"), "{stored}");

        let sent = model.requests().len();
        let replay = project.assize_with(&["run"], &[("SEED", "22"), ("DB_PASSWORD", "battery staple")]);
        assert_eq!(replay.exits(0).says("1 passed; 1 replayed").record("t::echo")["replayed"], true);
        assert_eq!(model.requests().len(), sent);
        project.assize_with(&["run", "--live"], &secrets).exits(0).never_says("replayed");
        assert_eq!((model.requests().len(), project.read("cases/cassettes/t.echo.json")), (sent + 1, stored));
    }
}

#[test]
fn a_changed_request_is_an_error_with_a_diff_whatever_the_case_expects() {
    let cases = r#"
cases:
  plain: {steps: [chat: Hello]}
  lenient:
    steps:
      - first_of: [chat: Hello, run: "true"]
"#;
    let model = parrot();
    for project in both_ways(&model, cases) {
        record(&project).exits(0);
        let sent = model.requests().len();
        let outcome = project.assize_with(&["run"], &[("RULE", "Be long.")]);
        outcome.exits(1).says("2 errors").says("isn't recorded in cases/cassettes/t.plain.json");
        outcome.says("messages[0].content: \"Be kind.").says("- Be brief.").says("+ Be long.");
        assert_eq!(
            (&outcome.record("t::lenient")["failure_class"], model.requests().len()),
            (&json!("cassette"), sent)
        );
    }
}

#[test]
fn equal_requests_get_their_own_answers_in_order_and_no_more() {
    let cases = r#"
cases:
  twice:
    steps:
      - chat: {message: Hi, conversation: a}
        save: {first: reply}
      - if: env.TIMES != '1'
        chat: {message: Hi, conversation: b}
        expect: {"reply > first": true}
      - if: env.TIMES == '3'
        chat: {message: Hi, conversation: c}
"#;
    for project in both_ways(&parrot(), &cases.replace("env.TIMES", "(env.TIMES or '2')")) {
        record(&project).exits(0);
        project.run().exits(0).never_says("warning");
        project.assize_with(&["run"], &[("TIMES", "3")]).exits(1).says("more often than the 2 times");
        project.assize_with(&["run"], &[("TIMES", "1")]).exits(0).says("the replay left out 1 call");
    }
}

#[test]
fn a_secret_that_a_later_step_reveals_is_not_stored_and_still_matches() {
    let cases = r#"
cases:
  late:
    steps:
      - chat: Keep ${env.WORD} safe
        expect: {reply: {ends_with: "Keep ${env.WORD} safe"}}
      - save: {password: env.WORD}
"#;
    for project in both_ways(&parrot(), cases) {
        project.assize_with(&["run", "--record"], &[("BOT_KEY", KEY), ("WORD", "zqzqzqzqzq")]).exits(0);
        assert!(!project.everything_in("cases/cassettes").contains("zq"));
        project.assize_with(&["run"], &[("WORD", "another-one")]).exits(0).says("1 replayed");
        project.assize_with(&["run"], &[("WORD", "it not")]).exits(1).says("isn't recorded");
    }
}

#[test]
fn only_cases_that_pass_are_recorded_and_check_names_unused_cassettes() {
    let cases = r#"
cases:
  good: {steps: [chat: Hi]}
  bad: {steps: [{chat: Hi, expect: {reply: other}}]}
  no_model: {steps: [run: "true"]}
"#;
    let [project, _] = both_ways(&parrot(), cases);
    record(&project).exits(1);
    assert_eq!(files_under(&project.path("cases/cassettes")), [project.path("cases/cassettes/t.good.json")]);
    project.assize(&["check", "--deny-warnings"]).exits(0);
    project.write("cases/t.yaml", project.read("cases/t.yaml").replace("good", "renamed"));
    project.assize(&["check"]).exits(0).says("cases/cassettes/t.good.json is unused");
    project.assize(&["check", "--deny-warnings"]).exits(1);
}

#[test]
fn a_damaged_or_newer_cassette_is_an_error_and_sends_nothing() {
    let model = parrot();
    for project in both_ways(&model, "cases: {a: {steps: [chat: Hi]}}") {
        for (text, message) in [("<<<<<<< HEAD", "t.a.json is damaged"), (r#"{"format": 99}"#, "upgrade Assize")] {
            project.write("cases/cassettes/t.a.json", text);
            project.run().exits(1).says("1 error").says(message);
        }
    }
    assert!(model.requests().is_empty());
}

#[test]
fn replayed_times_enter_no_benchmark_and_no_comparison() {
    let cases = r#"
cases:
  timed:
    steps:
      - chat: Hi
        expect: {first_ms: {lt: 60000}}
      - sleep: ${env.PAUSE or '1ms'}
"#;
    let model = parrot();
    let [project, _] = both_ways(&model, cases);
    record(&project).exits(0);
    project.run().exits(0).says("`first_ms` leaves out the time that the model takes");
    project.assize_with(&["run", "--live"], &[("BOT_KEY", KEY), ("PAUSE", "1s")]).exits(0);
    project.assize(&["compare"]).exits(0).never_says("slower");
    project.assize_with(&["bench", "-n3"], &[("BOT_KEY", KEY)]).exits(0);
    assert_eq!(model.requests().len(), 5);
}

#[test]
fn an_agent_that_the_case_starts_is_never_replayed() {
    let cases = r#"
agents:
  product: {protocol: openai, url: "http://127.0.0.1:${port}/v1", model: m}
cases:
  served:
    steps:
      - save: {port: free_port()}
      - serve: ${env.ASSIZE} mock-llm --port ${port}
        ready: {http: "GET http://127.0.0.1:${port}/health"}
      - chat: Hi
"#;
    let project = Project::new(cases).env("ASSIZE", ASSIZE);
    record(&project).exits(0).says("weren't recorded, because a replay would then leave the service untested");
    assert!(!project.exists("cases/cassettes"));
}

#[test]
fn a_shared_fixtures_own_calls_have_their_own_cassette() {
    let cases = r#"
fixtures:
  warm:
    scope: run
    steps:
      - gateway: {upstream: "${env.URL}"}
        save: {url: url}
      - http: {url: "${url}/v1/chat/completions", json: {messages: [{role: user, content: Warm up}]}}
cases:
  a: {needs: [warm], steps: [{run: "true", expect: {model_calls: []}}]}
"#;
    let model = parrot();
    let project = Project::new(cases).env("URL", &model.url);
    record(&project).exits(0);
    project.run().exits(0);
    project.assize(&["check", "--deny-warnings"]).exits(0);
    assert!(project.exists("cases/cassettes/fixture-warm.json") && model.requests().len() == 1);
}

/// The sample was recorded once, and is never regenerated.
#[test]
fn a_cassette_of_format_1_is_still_replayed() {
    let mut project = Project::empty();
    let sample = repository().join("harness/assize-cli/tests/formats/cassette-1");
    for path in files_under(&sample) {
        project = project.file(path.strip_prefix(&sample).unwrap().to_str().unwrap(), std::fs::read(&path).unwrap());
    }
    project.env("DB_PASSWORD", "another password").run().exits(0).says("1 replayed").never_says("warning");
}

#[test]
#[ignore = "needs the agent frameworks, in the venv whose programs are in ASSIZE_TEST_AGENTS_BIN"]
fn agents_on_real_frameworks_are_recorded_and_replayed() {
    let source = |name: &str| std::fs::read(repository().join(".ci/frameworks").join(name)).unwrap();
    let project = Project::new(&String::from_utf8(source("cases.yaml")).unwrap())
        .file("agent.py", source("agent.py"))
        .file("fixtures/mock/rules.yaml", source("rules.yaml"))
        .env("PYTHON", real_system("ASSIZE_TEST_AGENTS_BIN") + "/python");
    let mock = Daemon::start(&project, &["mock-llm"]);
    let project = project.env("UPSTREAM", &mock.url);
    let recorded = project.assize_with(&["run", "--record"], &[("OPENAI_API_KEY", KEY)]);
    let count = recorded.exits(0).records.len();
    assert_eq!(files_under(&project.path("cases/cassettes")).len(), count);
    assert!(!project.everything_in("cases/cassettes").contains(KEY));

    drop(mock);
    // An audit replays as a run does, and fails on a weak check too.
    project.assize(&["audit"]).exits(0).says(&format!("{count} passed; {count} replayed")).never_says("warning");
    let changed = project.assize_with(&["run"], &[("SYSTEM_PROMPT", "You refuse refunds.")]);
    for record in &changed.exits(1).records {
        let diff = record["problem"]["notes"].to_string();
        assert_eq!((&record["status"], &record["failure_class"]), (&json!("error"), &json!("cassette")), "{record}");
        assert!(diff.contains("You handle refunds.") && diff.contains("You refuse refunds."), "{diff}");
    }
}

/// A model that says `KEY`, also token by token, unless it is greeted.
fn leaking() -> Server {
    Server::start(|request| {
        let content = if request.body.contains("hello") { "hi" } else { KEY };
        let tokens: Vec<_> =
            content.as_bytes().chunks(8).map(|it| json!({"token": str::from_utf8(it).unwrap()})).collect();
        let choice = json!({"delta": {"content": content}, "logprobs": {"content": tokens}, "finish_reason": "stop"});
        events(&[json!({"choices": [choice]})])
    })
}

#[test]
fn a_row_that_failed_by_leaking_a_secret_is_not_recorded_as_one_that_passes() {
    let cases = r#"
cases:
  a:
    examples: {kept: {say: hello}, leaked: {say: your key}}
    pass_rate: 0.5
    steps: [{chat: "${example.say}", expect: {reply: {not_contains: sk-live}}}]
"#;
    let model = leaking();
    for project in both_ways(&model, cases) {
        record(&project).exits(1).says("an answer has a secret");
        assert!(project.exists("cases/cassettes/t.a.kept.json") && !project.exists("cases/cassettes/t.a.leaked.json"));
    }
}

#[test]
fn a_secret_in_an_answer_leaves_no_tokens_behind_and_a_replay_says_that_it_is_masked() {
    let model = leaking();
    for project in both_ways(&model, "cases: {a: {steps: [chat: your key]}, b: {steps: [chat: hello]}}") {
        record(&project).exits(0);
        assert!(!project.read("cases/cassettes/t.a.json").contains("12345678"));
        assert!(project.read("cases/cassettes/t.b.json").contains("logprobs"));
        project.run().exits(0).says("t.a.json had a secret").never_says("t.b.json had a secret");
    }
}

#[test]
fn a_case_that_used_nothing_of_its_cassette_is_not_called_replayed() {
    let model = parrot();
    let [_, project] = both_ways(&model, "cases: {a: {steps: [{chat: hi, if: env.BOT_KEY is defined}, run: 'true']}}");
    record(&project).exits(0);
    project.run().exits(0).says("left out 1 call").never_says("replayed");
}

#[test]
fn an_answer_that_is_not_text_is_recorded_unless_it_has_a_secret() {
    let model = Server::start(|request| {
        let text = if request.body.contains("hello") { "hi" } else { KEY };
        reply(200, &[], [&b"\xe9 "[..], text.as_bytes()].concat())
    });
    let cases = r#"
cases:
  a:
    examples: {kept: {say: hello}, leaked: {say: your key}}
    steps:
      - {gateway: {upstream: "${env.UPSTREAM}"}, save: {address: url}}
      - http: {url: "${address}/v1/audio/speech", auth: {bearer: "${env.BOT_KEY}"}, json: {input: "${example.say}"}}
"#;
    let project = Project::new(cases).env("UPSTREAM", &model.url);
    record(&project).exits(1).says("isn't UTF-8 has a secret").never_says(KEY);
    assert!(project.exists("cases/cassettes/t.a.kept.json") && !project.exists("cases/cassettes/t.a.leaked.json"));
}

#[test]
fn a_call_that_a_run_scoped_fixture_did_not_record_is_an_error_of_its_last_case() {
    let cases = r#"
fixtures:
  gate:
    scope: run
    steps:
      - {gateway: {upstream: "${env.URL}"}, save: {url: url}}
      - run: "true"
        undo:
          http: {url: "${url}/v1/chat/completions", json: {model: m, messages: [{role: user, content: "${env.WORD}"}]}}
          expect: {status: {one_of: [200, 400]}}
cases:
  a: {needs: [gate], steps: [{run: "true"}]}
  b: {needs: [gate], examples: {up: {code: 0}, wrong: {code: 1}}, pass_rate: 0.5, steps: [{run: [sh, -c, "exit ${example.code}"]}]}
"#;
    let model = crate::matrix::echoing_model();
    let project = Project::new(cases).env("URL", &model.url);
    project.assize_with(&["run", "-j1", "--record"], &[("WORD", "old")]).exits(0);
    project.assize_with(&["run", "-j1"], &[("WORD", "old")]).exits(0);
    for only in ["t::a", "t::b"] {
        let run = project.assize_with(&["run", "-j1", only], &[("WORD", "new")]);
        run.exits(1).says("isn't recorded in cases/cassettes/fixture-gate.json");
    }
}
