//! Prices, `cost` and `budget`.

use std::io::{Read, Write};

use serde_json::json;

use crate::matrix::{AGENTS, echoing_model};
use crate::support::*;

/// A turn with `small` costs 0.1, and one with `large` has no price.
fn priced(model: &Server, cases: &str) -> Project {
    let prices = "[prices]\n\"s-1.0\" = { input = 50, output = 100 }\n";
    Project::new(&format!("{AGENTS}{cases}")).env("URL", &model.url).file("assize.toml", prices)
}

#[test]
fn a_turn_has_a_cost_and_a_record_all_that_was_spent() {
    let cases = r#"
  behind: {protocol: openai, url: "${gate}/v1", model: s-1.0, stream: false}
cases:
  passed_trials: {trials: 3, steps: [{chat: {agent: small, message: Hi}, expect: {cost: 0.1}}]}
  failed_tries:
    attempts: 2
    steps: [{chat: {agent: small, message: Hi}, retry: {times: 1, every: 1ms}, expect: {cost: {lt: 0.1}}}]
  failed_unpriced:
    steps: [{chat: {agent: small, message: Hi}}, {chat: {agent: large, message: Hi}, expect: {cost: {lt: 9}}}]
  passed_gateway:
    steps:
      - {gateway: {upstream: "${env.URL}"}, save: {gate: url}}
      - {chat: {agent: behind, message: Hi}, expect: {cost: 0.1}}
      - http: {url: "${gate}/v1/chat/completions", json: {model: s-1.0, messages: [{role: user, content: Hi}]}}
  passed_variable: {vars: {cost: mine}, steps: [{chat: {agent: small, message: "${cost}"}, save: {kept: cost}}, {expect: {kept: mine}}]}
  passed_without_a_model: {steps: [{run: "true"}]}
"#;
    let run = priced(&echoing_model(), cases).run();
    run.ends_as_named().says("has no price for `l-1.0`");
    let usage = |turns: u64| json!({"input_tokens": turns * 1000, "output_tokens": turns * 500});
    assert_eq!(run.record("t::passed_trials")["steps"][0]["chat"]["cost"], 0.1);
    assert_eq!(run.record("t::passed_trials")["spent"], json!({"usage": usage(3), "cost": 0.3}));
    assert_eq!(run.record("t::failed_tries")["spent"], json!({"usage": usage(4), "cost": 0.4}));
    assert_eq!(run.record("t::failed_unpriced")["spent"], json!({"usage": usage(2)}));
    assert_eq!(run.record("t::passed_gateway")["spent"], json!({"usage": usage(2), "cost": 0.2}));
    assert!(run.record("t::passed_without_a_model")["spent"].is_null());
}

const ROWS: &str = r#"
cases:
  a:
    examples: {passed_1: {}, passed_2: {}, error_3: {}, error_4: {}}
    pass_rate: 0.5
    steps: [{chat: {agent: small, message: Hi}}]
"#;

#[test]
fn the_cases_past_the_budget_are_errors_and_ask_no_model() {
    for (setting, most, message) in [
        ("EVAL_BUDGET__TOKENS", "2000", "the run has used 3000 tokens, and `budget.tokens` is 2000"),
        ("EVAL_BUDGET__COST", "0.2", "the run has cost 0.2, and `budget.cost` is 0.2"),
    ] {
        let model = echoing_model();
        let run = priced(&model, ROWS).assize_with(&["run", "-j1"], &[(setting, most)]);
        assert_eq!(run.exits(1).ends_as_named().says(message).record("t::a::error_4")["failure_class"], "budget");
        assert_eq!(model.requests().len(), 2);
    }
}

#[test]
fn the_processes_of_a_run_share_its_budget_and_a_replay_takes_none() {
    let model = echoing_model();
    let project = priced(&model, ROWS);
    let limited = [("EVAL_BUDGET__COST", "0.2"), ("EVAL_RUN_ID", "shared")];
    for (row, code) in [("passed_1", 0), ("passed_2", 0), ("error_3", 1)] {
        project.assize_with(&["run", row], &limited).exits(code);
    }
    project.assize(&["run", "--record"]).exits(0);
    let replay = project.assize_with(&["run", "-j1"], &limited[..1]);
    assert_eq!(replay.exits(0).record("t::a::error_4")["spent"]["cost"], 0.1);
}

#[test]
fn the_budget_stops_a_case_between_its_turns_but_no_undo() {
    let cases = r#"
cases:
  error:
    trials: {n: 5, require: 1}
    steps:
      - {run: "true", undo: {chat: {agent: small, message: Undo}}}
      - each: range(50)
        steps: [{first_of: [{chat: {agent: small, message: Hi}}, {run: "true"}]}]
"#;
    let model = echoing_model();
    priced(&model, cases).env("EVAL_BUDGET__TOKENS", 3000).run().ends_as_named().says("`budget.tokens` is 3000");
    assert_eq!(model.requests().len(), 3);
}

#[test]
fn a_budget_in_money_needs_every_price() {
    let (model, rows) = (echoing_model(), ROWS.replace("small", "large").replace("passed", "error"));
    let run = priced(&model, &rows).env("EVAL_BUDGET__COST", 100).assize(&["run", "-j1"]);
    run.ends_as_named().says("`budget.cost` can't be kept, because the setting `prices` has no price for `l-1.0`");
    assert_eq!(model.requests().len(), 1);
}

#[test]
fn the_judges_cost_is_apart_and_counts_towards_the_budget() {
    let judge = Server::start(|_| {
        let verdict = json!({"reasoning": "Fine.", "verdict": "pass", "criteria": [], "findings": []}).to_string();
        let choice = json!({"message": {"role": "assistant", "content": verdict}, "finish_reason": "stop"});
        let answer = json!({"choices": [choice], "usage": {"prompt_tokens": 2000, "completion_tokens": 0}});
        reply(200, &["Content-Type: application/json"], answer.to_string())
    });
    let cases = r#"
defaults: {judge: true}
cases:
  passed_same: {trials: 3, steps: [{chat: {agent: small, message: Hi}}]}
  passed_differing: {trials: 2, steps: [{chat: {agent: small, message: "${uuid()}"}}]}
  error: {steps: [{run: "true"}]}
"#;
    let project = priced(&echoing_model(), cases)
        .env("EVAL_AGENT_JUDGE", 1)
        .env("EVAL_JUDGE__BACKEND", "openai")
        .env("EVAL_JUDGE__MODEL", "j")
        .env("EVAL_JUDGE__BASE_URL", &judge.url)
        .env("EVAL_PRICES", r#"{"j": {"input": 500, "output": 0}}"#)
        .env("EVAL_BUDGET__COST", 3.5);
    let run = project.assize(&["run", "-j1"]);
    let costs = |name| ["/spent/cost", "/judge_cost"].map(|at| run.record(name).pointer(at).unwrap().as_f64().unwrap());
    run.ends_as_named();
    assert_eq!([costs("t::passed_same"), costs("t::passed_differing")], [[0.3, 1.0], [0.2, 2.0]]);
    assert_eq!(run.record("t::passed_differing")["judge"]["tokens"]["input"], 4000);
    let again = project.assize(&["judge", "--backend", "rules"]);
    assert!(again.says("judged by rules").record("t::passed_same")["judge_cost"].is_null());
}

#[test]
fn a_mistake_in_the_settings_says_what_to_write() {
    for (settings, message) in [
        ("[prices]\ngpt-4.1 = { input = 2, output = 8 }", "with quotes around a name that has a dot"),
        ("[prices]\nm = { input = 2 }", "in the price of `m`: missing field `output`"),
        ("[prices]\nm = { input = -2, output = 1 }", "the price of `m` is negative"),
        ("[budget]\ncost = '$5'", "without a currency"),
        ("budget = 5", "budget.cost"),
    ] {
        Project::new("cases: {a: {steps: [{run: 'true'}]}}").file("assize.toml", settings).run().exits(2).says(message);
    }
}

#[test]
fn the_usage_of_only_some_responses_passes_no_limit() {
    // It answers `Hi` with a tool call and no usage, and as the user it says `Hi`, then `More`, and is done.
    let model = Server::start(|request| {
        let body: serde_json::Value = serde_json::from_str(&request.body).unwrap();
        let messages = body["messages"].as_array().unwrap();
        let mut answer = json!({"choices": [{"message": {"content": "Fine"}, "finish_reason": "stop"}],
            "usage": {"prompt_tokens": 1000, "completion_tokens": 500}});
        if body["model"] == "l-1.0" {
            answer["choices"][0]["message"]["content"] = ["Hi", "More", "[DONE]"][messages.len() / 2].into();
        } else if messages.last().unwrap()["content"] == "Hi" {
            let call = json!({"id": "1", "type": "function", "function": {"name": "look", "arguments": "{}"}});
            answer = json!({"choices": [{"message": {"tool_calls": [call]}, "finish_reason": "tool_calls"}]});
        }
        reply(200, &["Content-Type: application/json"], answer.to_string())
    });
    let cases = r#"
  looker: {protocol: openai, url: "${env.URL}/v1", model: s-1.0, stream: false, tools: {look: {result: seen}}}
cases:
  passed_rounds: {steps: [{chat: {agent: looker, message: Hi}, expect: {usage is none: true}}]}
  failed_cost: {steps: [{chat: {agent: looker, message: Hi}, expect: {cost: {lt: 9}}}]}
  passed_turns:
    steps: [{simulate: {agent: looker, user: {agent: large, goal: Talk}}, expect: {turns: 2, usage is none: true}}]
"#;
    let run = priced(&model, cases).run();
    run.ends_as_named().says("didn't tell how many tokens it used");
    assert_eq!(run.record("t::passed_rounds")["spent"], json!({"usage": {"input_tokens": 1000, "output_tokens": 500}}));
}

#[test]
fn a_call_that_outlives_its_case_is_counted_with_the_shared_gateway() {
    let cases = r#"
fixtures:
  gate: {scope: run, steps: [{gateway: {upstream: "${env.URL}"}, save: {url: url}}]}
defaults: {needs: [gate]}
cases:
  passed_1: {steps: [{run: [sh, -c, 'echo $0 > url; until [ -e asked ]; do sleep 0.02; done', "${gate.url}"]}]}
  passed_2: {steps: [{run: [sh, -c, 'touch next; until [ -e answered ]; do sleep 0.02; done']}]}
"#;
    let model = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let project = Project::new(cases).env("URL", format!("http://{}", model.local_addr().unwrap()));
    let run = std::thread::scope(|scope| {
        scope.spawn(|| {
            wait_until("the gateway", || project.exists("url") && project.read("url").ends_with('\n'));
            let address = project.read("url").trim().replace("http://", "");
            let mut agent = std::net::TcpStream::connect(address).unwrap();
            let request =
                "POST /v1/chat/completions HTTP/1.1\r\nHost: a\r\nConnection: close\r\nContent-Length: 2\r\n\r\n{}";
            agent.write_all(request.as_bytes()).unwrap();
            let (mut asked, _) = model.accept().unwrap();
            read_request(&asked).unwrap();
            project.write("asked", "");
            wait_until("the next case", || project.exists("next"));
            let answer = json!({"choices": [{"message": {"content": "Late"}, "finish_reason": "stop"}],
                "usage": {"prompt_tokens": 7, "completion_tokens": 3}});
            asked.write_all(&reply(200, &[], answer.to_string())).unwrap();
            agent.read_to_end(&mut Vec::new()).unwrap();
            project.write("answered", "");
        });
        project.assize(&["run", "-j1"])
    });
    assert_eq!(run.ends_as_named().record("t::passed_2")["spent"]["usage"]["input_tokens"], 7);
}

#[test]
fn a_turn_with_a_model_is_counted_though_other_steps_use_a_gateway_meanwhile() {
    // The answer to `Wait` comes only once the gateway's call has.
    let meeting = std::sync::Barrier::new(2);
    let model = Server::start(move |request| {
        let body: serde_json::Value = serde_json::from_str(&request.body).unwrap();
        let mut choice = json!({"message": {"content": "Fine"}, "finish_reason": "stop"});
        match body["messages"].as_array().unwrap().last().unwrap()["content"].as_str() {
            Some("Wait") => _ = meeting.wait(),
            Some("Look") => {
                let call = json!({"id": "1", "type": "function", "function": {"name": "look", "arguments": "{}"}});
                choice = json!({"message": {"tool_calls": [call]}, "finish_reason": "tool_calls"});
            }
            _ => {}
        }
        let answer = json!({"choices": [choice], "usage": {"prompt_tokens": 1000, "completion_tokens": 500}});
        reply(200, &["Content-Type: application/json"], answer.to_string())
    });
    let cases = r#"
  behind: {protocol: openai, url: "${gate}/v1", model: s-1.0, stream: false}
  looker:
    protocol: openai
    url: ${env.URL}/v1
    model: s-1.0
    stream: false
    tools:
      look:
        steps: [{http: {url: "${gate}/v1/chat/completions", json: {model: s-1.0, messages: [{role: user, content: Hi}]}}}]
        result: seen
cases:
  branches:
    steps:
      - {gateway: {upstream: "${env.URL}"}, save: {gate: url}}
      - parallel: [{chat: {agent: small, message: Wait}}, {chat: {agent: behind, message: Wait}}]
  tool:
    steps:
      - {gateway: {upstream: "${env.URL}"}, save: {gate: url}}
      - {chat: {agent: looker, message: Look}, expect: {cost: 0.3}}
"#;
    let project = priced(&model, cases);
    let run = project.run();
    assert_eq!(run.exits(0).record("t::branches")["spent"]["cost"], 0.2);
    assert_eq!(run.record("t::tool")["spent"]["cost"], 0.3);
    project.assize(&["run", "--record"]).exits(1).says("a call passed the gateway during a `chat` in `parallel`");
    assert!(!project.exists("cases/cassettes/t.branches.json") && project.exists("cases/cassettes/t.tool.json"));
}
