//! A killed run goes on where it stopped, and the gate believes only the files.

use std::collections::BTreeSet;
use std::fs;
use std::process::Stdio;

use serde_json::Value;

use super::planted::{ONE_OF_EACH, THE_FOUR};
use super::shop::Shop;
use super::stand_in::{reply, stand_in};
use super::{Mine, TASKS, pause, read_json, serve, shop_with};
use crate::support::{files_under, signal, wait_until};

const PHASES: [&str; 10] =
    ["intel", "contract", "survey", "generate", "review", "execute", "classify", "judge", "report", "gate"];

fn phase(mine: &Mine) -> Option<String> {
    Some(read_json(&mine.runs().pop()?.join("pipeline_state.json"))["phase"].as_str()?.to_owned())
}

/// Kills the command as soon as its run is in one of these phases, and gives the phase that it died in.
fn kill_in(mine: &Mine, line: &str, wanted: &BTreeSet<&str>) -> String {
    let mut child =
        mine.command(&line.split(' ').collect::<Vec<_>>()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    let evidence =
        || mine.runs().pop().and_then(|run| fs::metadata(run.join("evidence.jsonl")).ok()).map_or(0, |it| it.len());
    // In the middle of executing, not before the first probe.
    let is_due =
        || phase(mine).is_some_and(|phase| wanted.contains(&*phase) && (phase != "execute" || evidence() > 40_000));
    while child.try_wait().unwrap().is_none() && !is_due() {
        std::thread::sleep(std::time::Duration::from_micros(200));
    }
    child.kill().unwrap();
    child.wait().unwrap();
    phase(mine).unwrap()
}

#[test]
fn a_run_killed_in_each_phase_resumes_to_the_same_defects() {
    let mut left = BTreeSet::from(PHASES);
    // A short phase may be over before the kill lands. Then it is tried in another run.
    for _ in 0..6 {
        let github = stand_in(|_| {
            std::thread::sleep(std::time::Duration::from_millis(100));
            Some(reply(404, Value::Null))
        });
        let (mine, server) = (Mine::new().with_github(&github), shop_with(&ONE_OF_EACH));
        mine.write("fixtures/targets/shop.yaml", "repository: a/b");
        let start = format!("mine shop 1 --url {} --openapi shop.yaml --max-rounds 2", server.url);
        loop {
            let died_in = kill_in(&mine, &start, &left);
            if died_in == "done" {
                break;
            }
            left.remove(&*died_in);
            let listed = mine.run("resume");
            listed.exits(0).says(&format!("next: {died_in}"));
            if left.is_empty() {
                mine.run(&format!("resume {}", listed.text.split(' ').next().unwrap())).exits(1);
                break;
            }
        }
        assert_eq!((mine.found(), mine.runs().len()), (THE_FOUR.map(String::from).to_vec(), 1));
        mine.run("resume").says("No run is unfinished");
        if left.is_empty() {
            return;
        }
    }
    panic!("no run was killed in {left:?}");
}

#[test]
fn the_gate_fails_on_a_status_that_was_never_recorded_and_on_a_fallback_with_no_reason() {
    let (mine, server) = (Mine::new(), shop_with(&ONE_OF_EACH[2..3]));
    mine.mine_shop(&server, "--max-rounds 1").exits(1);
    let (run, mut state) = (mine.last_run(), mine.result("pipeline_state.json"));
    let id = state["id"].as_str().unwrap().to_owned();
    mine.run(&format!("resume {id}")).exits(2).says("is finished");

    let report = run.join("defects/defect-1.md");
    fs::write(&report, fs::read_to_string(&report).unwrap().replace("HTTP 500", "HTTP 503")).unwrap();
    (state["phase"], state["fallbacks"][0]["reason"]) = ("gate".into(), " ".into());
    fs::write(run.join("pipeline_state.json"), state.to_string()).unwrap();
    mine.run(&format!("resume {id}"))
        .exits(2)
        .says("not in the recorded evidence: defect-1")
        .says("1 of 1 without a reason");
}

#[test]
fn the_gate_fails_on_too_few_sources_and_on_a_run_that_tested_nothing() {
    let (mine, server) = (Mine::new(), shop_with(&[]));
    mine.write("shop.yaml", "{openapi: 3.1.0, paths: {/v1/tasks: {get: {}}}}");
    mine.mine_shop(&server, "--docs shop.yaml").exits(2).says("1 of 2 analysed");
    let mine = mine.with("EVAL_MINE__MIN_SOURCES", "0.5");
    mine.mine_shop(&server, "--docs shop.yaml").exits(0);
    let locked = stand_in(|_| Some(reply(401, Value::Null)));
    mine.mine_shop(&locked, "").exits(2).says("The gate failed on probes");
}

#[test]
fn a_stored_run_still_resumes_and_a_newer_one_is_left_alone() {
    let (mine, run) = (Mine::new(), "results/mine/shop/1/20260101T000000000Z");
    let samples = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/functional/mine/format-1");
    for file in files_under(&samples) {
        mine.write(&format!("{run}/{}", file.strip_prefix(&samples).unwrap().display()), fs::read(&file).unwrap());
    }
    let stored = fs::read_to_string(mine.path(&format!("{run}/pipeline_state.json"))).unwrap();
    let server = shop_with(&ONE_OF_EACH);
    let newer = stored.replace("\"format\": 1", "\"format\": 2");
    mine.write(&format!("{run}/pipeline_state.json"), &newer);
    mine.mine_shop(&server, "").exits(2).says("has format 2");
    assert_eq!(fs::read_to_string(mine.path(&format!("{run}/pipeline_state.json"))).unwrap(), newer);

    mine.write(&format!("{run}/pipeline_state.json"), stored.replace("http://127.0.0.1:18413", &server.url));
    mine.run("resume 20260101T000000000Z").exits(1).says("Continuing");
    assert_eq!(mine.found(), ["1 GET /v1/tasks"]);
}

#[test]
fn an_interrupted_run_cleans_up_and_can_be_continued() {
    let (mine, (server, shop)) = (Mine::new(), serve(Shop::with(&ONE_OF_EACH[..1])));
    let mut child =
        mine.command(&["mine", "shop", "1", "--url", &server.url, "--openapi", "shop.yaml", "--max-rounds", "1"]);
    let mut child = child.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    wait_until("it is well under way", || server.requests().len() > 450);
    signal(child.id(), "INT");
    assert_eq!(child.wait().unwrap().code(), Some(130));
    assert!(shop.lock().unwrap().is_empty());
    mine.resume().exits(1);
    assert_eq!(mine.found(), THE_FOUR[..1]);
}

#[test]
fn only_a_run_of_the_same_server_and_contract_is_continued() {
    let (mine, (mut pause, stopper), mut shop) = (Mine::new(), pause(), Shop::default());
    let server = stand_in(move |request| {
        if request.method == "POST" {
            pause.once();
        }
        shop.answer(request)
    });
    mine.write("shop.yaml", TASKS);
    mine.write("copy.yaml", TASKS);
    let line = format!("mine shop 1 --url {} --openapi shop.yaml --max-rounds 1", server.url);
    assert_eq!(stopper.stop(&mine, &line, "INT"), Some(130));
    for (other, why) in [
        (line.replace(&server.url, &shop_with(&[]).url), "another --url"),
        (line.replace("shop.yaml", "copy.yaml"), "another --openapi"),
        (format!("{line} --docs copy.yaml"), "other --docs"),
        (format!("{line} --contract true"), "--contract true"),
        (format!("{line} --intel true"), "--intel true"),
    ] {
        mine.run(&other).says(why).never_says("Continuing");
    }
    mine.write("shop.yaml", TASKS.replace("get: {}, ", ""));
    mine.run(&line).says("have changed").never_says("Continuing");
    mine.write("shop.yaml", TASKS);
    mine.run(&line).exits(0).says("Continuing");
}
