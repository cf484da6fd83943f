//! What wasn't tested is no pass, and what went wrong isn't lost.

use serde_json::json;

use super::shop::Shop;
use super::stand_in::{path_and_query, reply, stand_in};
use super::{Mine, TASKS, requiring};

const LIMITED: &str = "{openapi: 3.1.0, paths: {/a: {get: {parameters: [
    {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 9}}]}}}}";

#[test]
fn a_run_that_is_locked_out_midway_fails_the_gate() {
    for status in [401, 403, 429, 302] {
        let mut left = 5;
        let server = stand_in(move |request| {
            left -= i32::from(request.path != "/");
            let limit = path_and_query(request).1.get("limit").map(|limit| limit.parse().unwrap_or(0));
            let usual = if limit.is_none_or(|limit| (1..=9).contains(&limit)) { 200 } else { 400 };
            Some(reply(if left < 0 { status } else { usual }, json!({"about": "limit"})))
        });
        let mine = Mine::new();
        mine.write("shop.yaml", LIMITED);
        mine.mine_shop(&server, "--max-rounds 1").exits(2).says("The gate failed on access");
        assert!(mine.result("coverage.json")["coverage"].as_f64() < Some(1.0));
    }
}

#[test]
fn a_403_for_just_the_illegal_input_is_a_refusal_and_a_429_is_not() {
    for (status, is_conclusive) in [(403, true), (429, false)] {
        let server = stand_in(move |request| {
            let limit = path_and_query(request).1.get("limit").map(|limit| limit.parse().unwrap_or(0));
            let is_legal = limit.is_none_or(|limit| (1..=9).contains(&limit));
            Some(reply(if is_legal { 200 } else { status }, json!({"about": "limit"})))
        });
        let mine = Mine::new();
        mine.write("shop.yaml", LIMITED);
        mine.mine_shop(&server, "--max-rounds 1").exits(0);
        assert_eq!(mine.result("coverage.json")["coverage"] == 1.0, is_conclusive);
        assert_eq!(mine.note("Inconclusive probes").contains("turned away"), !is_conclusive);
    }
}

#[test]
fn a_crash_that_no_probe_repeats_is_no_pass() {
    let mine = Mine::new();
    let (pulse, mut is_fragile) = (mine.path("pulse"), true);
    let server = stand_in(move |request| {
        let was_alive = pulse.exists();
        if was_alive && request.path.ends_with("limit=8") && std::mem::take(&mut is_fragile) {
            std::fs::remove_file(&pulse).unwrap();
        }
        was_alive.then(|| reply(200, json!({})))
    });
    mine.write(
        "shop.yaml",
        "{openapi: 3.1.0, paths: {/a: {get: {parameters: [{name: limit, in: query, example: 8}]}}}}",
    );
    let start =
        format!("{{command: [sh, -c, 'touch pulse; exec sleep 600'], stop: [rm, pulse], url: '{}'}}", server.url);
    mine.write("fixtures/targets/shop.yaml", format!("openapi: shop.yaml\nstart: {start}\n"));
    mine.run("mine shop 1 --max-rounds 1")
        .exits(2)
        .says("The gate failed on crashes: the server died after the probes");
    assert!(mine.note("Crashes with no known cause").contains("died after"));
}

#[test]
fn a_server_that_dies_while_a_suspicion_is_repeated_halts_the_run() {
    let mut failures = 0;
    let server = stand_in(move |request| {
        let is_fatal = request.path.ends_with("limit=8");
        failures += i32::from(is_fatal);
        (failures < 2).then(|| reply(if is_fatal { 500 } else { 200 }, json!({})))
    });
    let mine = Mine::new();
    mine.write("shop.yaml", LIMITED.replace("type: integer, minimum: 1, maximum: 9", "enum: [7, 8]"));
    mine.mine_shop(&server, "--max-rounds 1")
        .exits(1)
        .says("query.limit = 8 crashes the server")
        .says("doesn't answer");
}

#[test]
fn a_finding_that_would_be_rejected_hides_no_other() {
    let names = ["a", "b", "c", "d", "e", "f"];
    let operation = |name: &str| {
        let schema = json!({"type": "object", "properties": {name: {"type": "string", "format": "uuid"}}});
        (format!("/{name}"), json!({"post": {"requestBody": {"content": {"application/json": {"schema": schema}}}}}))
    };
    let server = stand_in(|request| Some(reply(if request.body.starts_with('{') { 200 } else { 400 }, json!({}))));
    let mine = Mine::new();
    mine.write(
        "shop.yaml",
        json!({"openapi": "3.1.0", "paths": serde_json::Map::from_iter(names.map(operation))}).to_string(),
    );
    mine.mine_shop(&server, "--max-rounds 1").exits(1);
    assert_eq!(mine.found(), names.map(|name| format!("1 POST /{name}")));
}

#[test]
fn a_large_answer_is_read_whole() {
    let shop = std::sync::Arc::new(std::sync::Mutex::new(Shop::default()));
    let served = shop.clone();
    let server = stand_in(move |request| {
        let mut answer = served.lock().unwrap().answer(request)?;
        answer.body["padding"] = "a".repeat(if request.method == "POST" { 100_000 } else { 0 }).into();
        Some(answer)
    });
    let mine = Mine::new();
    mine.write("shop.yaml", TASKS);
    mine.mine_shop(&server, "--max-rounds 1").exits(0).says("found a working request for 3");
    assert!(shop.lock().unwrap().is_empty());
}

#[test]
fn an_invented_password_hides_nothing_in_the_evidence() {
    let server = stand_in(|_| Some(reply(200, json!({}))));
    let mine = Mine::new();
    let login = requiring("password", "{type: string, minLength: 8}");
    mine.mine_paths(&server, &format!("/login: {{post: {login}}}")).exits(1);
    let defects = mine.result("defects.json").to_string();
    assert!(defects.contains("password") && !defects.contains("[masked]"), "{defects}");
}
