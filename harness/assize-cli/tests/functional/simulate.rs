//! The `simulate` step. The mock plays both sides, by their last messages.

use crate::support::*;

const RULES: &str = r#"
rules:
  - {keywords: [goal, money], reply: I want a refund.}
  - {keywords: [goal, forever], reply: Ping}
  - {keywords: [goal, nothing, at, all], reply: "[DONE]"}
  - {keywords: [want, refund], reply: "Which order?"}
  - {keywords: which, reply: Number 7.}
  - {keywords: number, tools: [{name: refund, arguments: {order: 7}}], reply: Refunded.}
  - {keywords: refunded, reply: "Thanks. [DONE]"}
  - {keywords: recall, reply: "{history}"}
default: Ping
"#;

#[test]
fn a_model_plays_the_user_until_it_is_done() {
    let busy = Server::start(|_| reply(503, &[], "overloaded"));
    let project = Project::new(
        r#"
agents:
  person: &model {protocol: openai, url: "${env.URL}/v1", model: m}
  shop:
    <<: *model
    tools:
      refund:
        steps: [{run: "touch refund-${unique}", undo: {run: "rm refund-${unique}"}}]
        result: {amount: 20}
  busy: {<<: *model, url: "${env.BUSY}"}
  opaque: {protocol: custom, steps: [{run: echo Refunded.}], reply: stdout}
  cut:
    protocol: custom
    steps: [{run: [echo, '[{"name": "refund", "arguments": "amount=900"}]']}]
    reply: "'Refunded.'"
    tools: json
cases:
  passed_names_of_cut_calls: {steps: [{simulate: {agent: cut, user: {agent: person, goal: Get my money back.}}, expect: {tool_names: [refund]}}]}
  failed_cut_arguments_in_transcript:
    steps: [{simulate: {agent: cut, user: {agent: person, goal: Get my money back.}}, expect: {"transcript | jsonpath('$..amount')": []}}]
  passed_refund:
    steps:
      - simulate: {agent: shop, user: &user {agent: person, goal: Get my money back.}, max_turns: 2}
        expect:
          turns: 2
          replies: ["Which order?", Refunded.]
          reply: Refunded.
          tool_names: [refund]
          tools[0].result.amount: 20
          transcript | map(attribute='role') | join(' '): user assistant user assistant user
          transcript[3].tools[0].arguments.order: 7
          usage.input_tokens: {gt: 0}
      - run: test -e refund-${unique}
      - {chat: {agent: shop, message: Recall.}, expect: {reply: {contains: Number 7.}}}
  passed_any_protocol: {steps: [{simulate: {agent: opaque, user: *user}, expect: {turns: 1, "transcript[1].content": Refunded.}}]}
  failed_unknown_tools: {steps: [{simulate: {agent: opaque, user: *user}, expect: {tool_names: []}}]}
  failed_unknown_in_transcript:
    steps: [{simulate: {agent: opaque, user: *user}, expect: {"transcript | jsonpath('$..name')": []}}]
  failed_too_few: {steps: [{simulate: {agent: shop, user: *user, max_turns: 1}}]}
  failed_endless: {steps: [{simulate: {agent: shop, user: {agent: person, goal: Talk forever.}}}]}
  failed_agent: {steps: [{simulate: {agent: busy, user: *user}}]}
  error_user: {steps: [{simulate: {agent: shop, user: {agent: busy, goal: Any.}}}]}
  error_no_turn: {steps: [{simulate: {agent: shop, user: {agent: person, goal: Nothing at all.}}}]}
"#,
    )
    .file("fixtures/mock/rules.yaml", RULES);
    let model = Daemon::start(&project, &["mock-llm"]);
    let project = project.env("URL", &model.url).env("BUSY", &busy.url);
    let outcome = project.run();
    outcome
        .ends_as_named()
        .says("isn't done after 1 turn;")
        .says("isn't done after 10 turns")
        .says("assistant: Which order?");
    outcome.says("the agent `busy` answered 503").says("overloaded").says("that agent plays the user");
    outcome.says("done before the agent's first turn").says("its calls are unknown").says("can't be searched for");
    assert!(files_under(&project.path("")).iter().all(|path| !path.to_string_lossy().contains("/refund-")));
}
