//! `--max-time` and Ctrl-C end a run with a whole report, and `resume` goes on.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use serde_json::json;

use super::planted::{ONE_OF_EACH, THE_FOUR};
use super::shop::Shop;
use super::stand_in::{reply, stand_in};
use super::{Mine, pause};
use crate::support;

#[test]
fn a_run_that_is_out_of_time_reports_and_only_resume_continues_it() {
    let is_slow = Arc::new(AtomicBool::new(true));
    let (slows, mut shop) = (is_slow.clone(), Shop::with(&ONE_OF_EACH));
    let server = stand_in(move |request| {
        std::thread::sleep(Duration::from_millis(if slows.load(Ordering::SeqCst) { 25 } else { 0 }));
        shop.answer(request)
    });
    let mine = Mine::new();
    let ended = mine.mine_shop(&server, "--max-time 12s --max-rounds 1");
    ended.says("because its time ran out").says("assize resume").exits(mine.defects().len().min(1) as i32);
    assert_eq!(mine.result("gate.json")["passed"], true);
    assert!(mine.last_run().join("report.html").exists());

    is_slow.store(false, Ordering::SeqCst);
    mine.resume().exits(1).never_says("time ran out");
    assert_eq!(mine.found(), THE_FOUR);
}

#[test]
fn a_request_that_is_given_up_for_the_budget_is_no_defect() {
    let server = support::Server::start(|request| {
        if request.path.ends_with("=8") {
            std::thread::sleep(Duration::from_secs(3600));
        }
        support::reply(200, &[], "{}")
    });
    // Only the budget can end the wait for that answer.
    let mine = Mine::new().with("EVAL_MINE__TIMEOUT", 3600);
    mine.write("shop.yaml", "{openapi: 3.1.0, paths: {/a: {get: {parameters: [{name: n, in: query, example: 8}]}}}}");
    mine.mine_shop(&server, "--max-time 4s").says("because its time ran out");
    assert_eq!((mine.found().len(), mine.result("defects.json")["rejected"].clone()), (0, json!([])));
    mine.mine_shop(&server, "--max-time 4s").says("it ended at its --max-time").never_says("Continuing");
    mine.mine_shop(&server, "--max-time 300").exits(2).says("a number and a unit");
}

#[test]
fn a_run_that_had_no_time_to_test_anything_is_no_pass() {
    let server = support::Server::start(|request| {
        std::thread::sleep(Duration::from_secs(if request.path == "/" { 0 } else { 3600 }));
        support::reply(200, &[], "{}")
    });
    let mine = Mine::new().with("EVAL_MINE__TIMEOUT", 3600);
    mine.write("shop.yaml", "{openapi: 3.1.0, paths: {/a: {get: {}}}}");
    mine.mine_shop(&server, "--max-time 4s").exits(2).says("The gate failed on probes");
}

#[test]
fn ctrl_c_reports_what_was_confirmed() {
    let ((mut pause, stopper), mut failures) = (pause(), 0);
    let server = stand_in(move |request| {
        let fails = request.path.ends_with("=1");
        if failures >= 2 && request.path.ends_with("=3") {
            pause.once();
        }
        failures += i32::from(fails);
        Some(reply(if fails { 500 } else { 200 }, json!({})))
    });
    let mine = Mine::new();
    let parameter = "{name: n, in: query, schema: {enum: [0, 1, 2, 3, 4]}}";
    mine.write("shop.yaml", format!("{{openapi: 3.1.0, paths: {{/a: {{get: {{parameters: [{parameter}]}}}}}}}}"));
    let line = format!("mine shop 1 --url {} --openapi shop.yaml", server.url);
    assert_eq!(stopper.stop(&mine, &line, "INT"), Some(130));
    assert!(mine.found().contains(&"3 GET /a".to_owned()));
    assert!(std::fs::read_to_string(mine.last_run().join("report.html")).unwrap().contains("it was interrupted"));
    mine.resume().exits(1).never_says("interrupted");
}
