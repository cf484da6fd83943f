//! `matrix`, `render`, and what an inline example adds to its case.

use serde_json::json;

use crate::support::*;

/// A model that answers with its own name and the last message, and tells 1,000 input and 500 output tokens.
pub fn echoing_model() -> Server {
    Server::start(|request| {
        let body: serde_json::Value = serde_json::from_str(&request.body).unwrap();
        let said = body["messages"].as_array().unwrap().last().unwrap()["content"].as_str().unwrap();
        let message = json!({"role": "assistant", "content": format!("{}: {said}", body["model"].as_str().unwrap())});
        let answer = json!({"choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
            "usage": {"prompt_tokens": 1000, "completion_tokens": 500}});
        reply(200, &["Content-Type: application/json"], answer.to_string())
    })
}

pub const AGENTS: &str = r#"
agents:
  small: {protocol: openai, url: "${env.URL}/v1", model: s-1.0, stream: false}
  large: {protocol: openai, url: "${env.URL}/v1", model: l-1.0, stream: false}
"#;

#[test]
fn each_combination_is_a_test_with_its_own_agent_and_prompt() {
    let cases = r#"
  unused: {protocol: openai, model: m, url: "${only_some_cases_have_this}"}
cases:
  answers:
    matrix: {agent: [small, large], prompt: {short: short.txt, long: long.txt}}
    examples: questions.csv
    steps:
      - chat: {agent: "${matrix.agent}", message: "${render(matrix.prompt)}"}
"#;
    let model = echoing_model();
    let project = Project::new(&format!("{AGENTS}{cases}"))
        .env("URL", &model.url)
        .file("questions.csv", "question\nWhy, then?\n${unique}\n")
        .file("short.txt", "Q: ${example.question}")
        .file("long.txt", "\u{feff}For $${5},\r\n${render('short.txt')}");
    let listed = project.assize(&["run", "--list"]).stdout;
    assert!(listed.starts_with("t::answers::small::short::row_1: test\nt::answers::small::short::row_2"), "{listed}");
    let run = project.run();
    assert_eq!(run.exits(0).names().len(), 8);
    let reply = |name| &run.record(name)["steps"][0]["outputs"]["reply"];
    assert_eq!(reply("t::answers::small::short::row_2"), "s-1.0: Q: ${unique}");
    assert_eq!(reply("t::answers::large::long::row_1"), "l-1.0: For ${5},\nQ: Why, then?");
    let record = run.record("t::answers::small::long::row_2");
    let choices =
        json!([{"axis": "agent", "value": "small", "position": 0}, {"axis": "prompt", "value": "long", "position": 1}]);
    assert_eq!((&record["matrix"], &record["row"]), (&choices, &json!("row_2")));
}

#[test]
fn values_keep_their_spelling_and_may_use_the_example_or_be_used_by_it() {
    let cases = r#"
defaults: {matrix: {version: [3.10, C++, C--]}}
cases:
  spelled: {steps: [{run: "echo ${matrix.version}"}]}
  without: {matrix: null, vars: {matrix: mine}, steps: [{expect: {matrix: mine}}]}
  prompts:
    matrix: {prompt: {plain: {text: "Say ${example.word}"}}}
    examples: {a: {word: hi}}
    steps: [{expect: {matrix.prompt.text: Say hi}}]
  rows:
    matrix: {n: [2]}
    examples: {a: {twice: "${matrix.n * 2}"}}
    steps: [{expect: {example.twice: 4}}]
"#;
    let run = Project::new(cases).run();
    assert_eq!(run.exits(0).names().len(), 6);
    let record = run.record("t::spelled::_3_10");
    assert_eq!((&record["steps"][0]["action"], &record["matrix"][0]["value"]), (&json!("echo 3.10"), &json!("3.10")));
    assert!(record["row"].is_null() && run.record("t::without")["matrix"].is_null());
}

#[test]
fn a_pass_rate_holds_for_each_combination() {
    let cases = r#"
cases:
  rated:
    matrix: {least: {good: 2, bad: 4}}
    examples: {a: {n: 1}, b: {n: 2}, c: {n: 3}, d: {n: 4}}
    pass_rate: 0.5
    steps: [{expect: {example.n: {gte: "${matrix.least}"}}}]
"#;
    let project = Project::new(cases);
    // Half of all eight rows pass, but only one of the four in `bad`.
    project.run().exits(1).says("t::rated::bad::a").says("FAILED");
    project.assize(&["report"]).exits(1);
    let again = project.assize(&["run", "--failed"]);
    assert_eq!(again.names(), ["a", "b", "c", "d"].map(|row| format!("t::rated::bad::{row}")));
    project.assize(&["run", "t::rated::good"]).exits(0);
}

#[test]
fn an_agent_that_is_only_known_at_run_time_must_exist() {
    let cases = r#"
actions:
  ask: {params: [who], steps: [{chat: {agent: "${who}", message: Hi}}]}
cases:
  asks:
    examples: {passed: {agent: large}, error: {agent: lage}}
    pass_rate: 0.5
    steps: [{do: ask, with: {who: "${example.agent}"}, expect: {reply: "l-1.0: Hi"}}]
"#;
    let model = echoing_model();
    let run = Project::new(&format!("{AGENTS}{cases}")).env("URL", &model.url).run();
    run.exits(1).ends_as_named().says("unknown agent `lage`").says("did you mean `large`");
}

#[test]
fn mistakes_in_a_matrix_are_found_before_anything_runs() {
    let wide: Vec<_> = (0..70).map(|axis| format!("a{axis}: [x, y]")).collect();
    for (keys, message) in [
        ("matrix: {agent: [small, lage]}", "unknown agent `lage`"),
        ("matrix: {agents: [small]}", "the matrix has no axis `agent`"),
        ("matrix: {agent: []}", "the axis `agent` has no values"),
        ("matrix: {agent: [small, small]}", "the axis `agent` has `small` twice"),
        ("matrix: {agent: [{name: small}]}", "this value is a map, so it needs a name"),
        ("matrix: {agent: small}", "expected a list of values"),
        ("matrix: {}", "the matrix has no axes"),
        ("matrix: {agent: [small]}, pass_rate: 0.5", "`pass_rate` needs `examples`"),
        ("about: No matrix", "unknown variable `matrix`"),
        (&format!("matrix: {{agent: [small], {}}}", wide.join(", ")), "gives more than 1000000 tests"),
    ] {
        let steps = "steps: [{chat: {agent: '${matrix.agent}', message: Hi}}]";
        Project::new(&format!("{AGENTS}cases: {{a: {{{keys}, {steps}}}}}")).run().exits(2).says(message);
    }
}

#[test]
fn a_template_that_cannot_be_rendered_names_its_place() {
    let cases = r#"
cases:
  renders:
    examples: {error_absent: absent.txt, error_open: open.txt, error_loop: loop.txt, failed_name: name.txt}
    vars: {render: mine}
    steps: [{expect: {render(example): {not_contains: "${render}"}}}]
"#;
    let project = Project::new(cases).file("open.txt", "${a").file("name.txt", "One\nTwo ${nobody}");
    let run = project.file("loop.txt", "${render('loop.txt')}").run();
    run.ends_as_named().says("can't read absent.txt").says("open.txt: a `${` has no closing `}`");
    run.says("name.txt:2: `nobody` has no value").says("more than 8 deep");
}

#[test]
fn an_examples_own_expect_joins_that_of_the_last_step() {
    let cases = r#"
actions:
  say: {steps: [{run: [sh, -c, "echo ${example.say}; exit ${example.code or 0}"]}]}
cases:
  says:
    examples:
      passed_plain: {say: a}
      passed_own: {say: b, expect: {stdout: "${example.say}"}}
      passed_with_its_exit: {say: c, code: 3, expect: {exit: 3}}
      passed_snapshot: {say: d, expect: {stdout: {snapshot: true}}}
      failed_own: {say: b, expect: {stdout: first}}
      failed_shared: {say: long, expect: {stdout: long}}
    steps:
      - run: echo first
      - {do: say, expect: {stdout: {length: 1}}}
  left_out:
    examples: {failed: {expect: {stdout: {not_contains: x}}}}
    steps: [{run: "true"}, {if: "false", run: "true"}]
"#;
    let project = Project::new(cases);
    let run = project.assize(&["run", "--update-snapshots"]);
    run.ends_as_named().says("as the last step was left out");
    assert_eq!(run.record("t::says::failed_own")["reason"], r#"`stdout`: expected "first", got "b""#);
    project.assize(&["check", "--deny-warnings"]).exits(0);
    let misspelt = "cases: {a: {examples: {b: {expect: {stdot: x}}}, steps: [{run: 'true'}]}}";
    Project::new(misspelt).run().exits(2).says("unknown variable `stdot`");
}

#[test]
fn an_examples_own_criteria_join_those_of_its_case() {
    let cases = r#"
cases:
  judged:
    judge: {criteria: {polite: It is polite., brief: It is brief.}}
    examples:
      plain: {word: a}
      own: {word: b, criteria: {brief: It is one word., right: "It says ${example.word}."}}
    steps: [{run: "echo ${example.word}", expect: {exit: 0}}]
  opts_in:
    examples: {plain: {}, own: {criteria: {right: It is right.}}}
    steps: [{run: echo}]
"#;
    let run = Project::new(cases).run();
    let texts = |name| -> Vec<_> {
        run.record(name)["judge"]["criteria"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| it["text"].as_str().unwrap())
            .collect()
    };
    assert_eq!(texts("t::judged::plain"), ["It is polite.", "It is brief."]);
    assert_eq!(texts("t::judged::own"), ["It is polite.", "It is one word.", "It says b."]);
    assert_eq!(run.record("t::opts_in::own")["skipped_for"], "unjudged");
    assert!(run.record("t::opts_in::plain")["judge"].is_null());
}

#[test]
fn expect_and_criteria_stay_data_for_a_case_that_reads_them() {
    let cases = r#"
cases:
  by_name:
    examples: {a: {expect: {code: 1}, criteria: [x]}}
    steps: [{expect: {example.expect.code: 1, example.criteria: [x]}}]
"#;
    Project::new(cases).run().exits(0).never_says("warning");
    let cases = r#"
cases:
  whole: {examples: {a: {expect: {code: 1}}}, steps: [{expect: {example | tojson: {contains: code}}}]}
  scalar: {examples: {a: {expect: Paris}}, steps: [{run: "true"}]}
  in_a_file: {examples: rows.jsonl, steps: [{run: "true"}]}
"#;
    let run = Project::new(cases).file("rows.jsonl", r#"{"expect": {"exit": 1}}"#).run();
    run.exits(0).says("uses `example` as a whole").says("it isn't a map").says("a data file holds only data");
}

#[test]
fn examples_may_be_a_list() {
    let cases = r#"
cases:
  numbered:
    examples: [{say: a, expect: {stdout: a}}, {say: b, expect: {stdout: a}}]
    steps: [{run: "echo ${example.say}"}]
  named: {examples: [{id: first one}, {id: 2}], steps: [{run: "echo ${example.id}"}]}
  plain: {examples: [x], steps: [{expect: {example: x}}]}
"#;
    let run = Project::new(cases).run();
    let statuses = ["numbered::row_1", "numbered::row_2", "named::first_one", "named::_2", "plain::row_1"]
        .map(|name| run.record(&format!("t::{name}"))["status"].as_str().unwrap());
    assert_eq!(statuses, ["passed", "failed", "passed", "passed", "passed"]);
    for (examples, message) in [
        ("[]", "there are no examples"),
        ("[{id: a}, {n: 1}]", "this example has no `id`"),
        ("[{id: a}, {id: a}]", "two examples are named `a`"),
    ] {
        let cases = format!("cases: {{a: {{examples: {examples}, steps: [{{run: 'true'}}]}}}}");
        Project::new(&cases).run().exits(2).says(message);
    }
}

#[test]
fn cases_with_and_without_a_matrix_may_share_an_agent() {
    let cases = r#"
agents: {bot: {protocol: openai, url: "${env.URL}/v1", model: "${matrix.model or 'usual'}", stream: false}}
cases:
  with: {matrix: {model: [other]}, steps: [{chat: Hi, expect: {reply: "other: Hi"}}]}
  without: {steps: [{chat: Hi, expect: {reply: "usual: Hi"}}]}
"#;
    let model = echoing_model();
    assert_eq!(Project::new(cases).env("URL", &model.url).run().exits(0).names().len(), 2);
    Project::new(&cases.replace(" or 'usual'", "")).run().exits(2).says("unknown variable `matrix`");
}

#[test]
fn a_placeholder_of_another_tool_in_a_rendered_file_gets_a_warning() {
    let cases = r#"cases: {a: {examples: [{topic: "{{topic}}"}], steps: [{run: [echo, "${render('p.txt')}"]}]}}"#;
    let run = |prompt| Project::new(cases).file("p.txt", prompt).run();
    run("{{other}} {{ topic }}").exits(0).says("`{{topic}}` in p.txt isn't filled in: write `${example.topic}`");
    run("{{other}} ${example.topic}").exits(0).never_says("warning");
}

#[test]
fn a_matrix_and_examples_that_use_each_other_are_refused() {
    let cases = r#"
cases:
  a:
    matrix: {prompt: {plain: "Say ${example.word}"}}
    examples: {one: {word: "${matrix.prompt}"}}
    steps: [{run: "true"}]
"#;
    let run = Project::new(cases).run();
    run.exits(2).says("the matrix and the examples of `t::a` use each other").never_says("unknown variable");
}
