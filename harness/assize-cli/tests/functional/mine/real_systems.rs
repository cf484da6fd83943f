//! PostgreSQL, published specs, and curl. Each test fails if what it needs is missing.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::planted::ONE_OF_EACH;
use super::shop::Fault;
use super::stand_in::{reply, stand_in};
use super::{Mine, checking, read_json, shop_with, taking};
use crate::support::{self, Server};

/// PATH, after the folder that a variable names.
pub fn path_with(variable: &str) -> String {
    let folders = [std::env::var(variable).ok(), std::env::var("PATH").ok()];
    folders.into_iter().flatten().collect::<Vec<_>>().join(":")
}

#[test]
#[ignore = "needs PostgreSQL's programs, with pgvector, in ASSIZE_TEST_POSTGRES_BIN or on PATH"]
fn pgvector_refuses_correctly_and_is_not_reported_for_it() {
    let mine = Mine::new().with("PATH", path_with("ASSIZE_TEST_POSTGRES_BIN"));
    mine.run("mine pgvector 0.8.1").exits(0);
    let evidence = std::fs::read_to_string(mine.last_run().join("evidence.jsonl")).unwrap();
    for refusal in ["expected 4 dimensions, not 5", "NaN not allowed in vector", "value 101 out of bounds"] {
        let outcome: Value =
            serde_json::from_str(evidence.lines().find(|line| line.contains(refusal)).expect(refusal)).unwrap();
        assert_eq!(outcome["verdict"], "held");
    }
    assert!(mine.result("coverage.json")["coverage"].as_f64() > Some(0.9));
}

#[test]
#[ignore = "needs psql, and a PostgreSQL of the tests' own at ASSIZE_TEST_POSTGRES_URL"]
fn a_defect_in_sql_comes_with_a_case_and_a_psql_script() {
    let url = std::env::var("ASSIZE_TEST_POSTGRES_URL").expect("ASSIZE_TEST_POSTGRES_URL");
    let mine = Mine::new().with("ASSIZE_MINE_URL", &url);
    let claim =
        "{sql: SELECT <n>::smallint AS n, parameters: {n: {type: integer, maximum: 100}}, source: a false claim}";
    mine.write("fixtures/targets/small.yaml", format!("statements: {{narrow: {claim}}}"));
    mine.run(&format!("mine small 1 --url {url}")).exits(1);
    assert_eq!(mine.found(), ["1 SQL narrow"]);
    assert_eq!(mine.run_reproductions(), ["known_bug"]);
    let mut psql = Command::new("psql");
    psql.env("PATH", path_with("ASSIZE_TEST_POSTGRES_BIN"))
        .args([&url, "-f"])
        .arg(mine.last_run().join("mre/defect-1.sql"));
    let output = psql.output().unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains("REPRODUCED"), "{output:?}");
}

#[test]
#[ignore = "needs the three specs in the folder ASSIZE_TEST_SPECS"]
fn published_specs_give_contracts_and_probes_that_load() {
    let specs =
        PathBuf::from(std::env::var_os("ASSIZE_TEST_SPECS").expect("ASSIZE_TEST_SPECS")).canonicalize().unwrap();
    for (target, version, file) in [
        ("qdrant", "1.19.0", "qdrant-1.19.0.openapi.json"),
        ("weaviate", "1.39.0", "weaviate-1.39.0.swagger.json"),
        ("milvus", "2.4.9", "milvus-2.4.x-rest-v2.openapi.json"),
    ] {
        let (mine, folder) = (Mine::new(), format!("results/mine/{target}/{version}"));
        mine.assize(&["mine", target, version, "--dry-run", "--openapi", specs.join(file).to_str().unwrap()]).exits(0);
        assert!(
            read_json(&mine.path(&format!("{folder}/structured_contract.json")))["constraints"]
                .as_array()
                .unwrap()
                .len()
                > 300
        );
        let review = read_json(&mine.path(&format!("{folder}/probes/review.json")));
        assert!(
            review["kept"].as_array().unwrap().len() > 300 && !review["dropped"].to_string().contains("doesn't load"),
            "{target}"
        );
        mine.run(&format!("check --root {folder}/probes")).exits(0);
    }
}

#[test]
#[ignore = "needs curl and jq"]
fn scripts_tell_a_faulty_server_from_a_mended_one() {
    let faults =
        [&ONE_OF_EACH[..], &[Fault::IgnoresKind, Fault::KeepsDeletedTasks, Fault::RemovesWhatIsNotThere]].concat();
    let mine = Mine::new();
    mine.mine_shop(&shop_with(&faults), "--max-rounds 1").exits(1);
    assert!(mine.defects().len() >= 6, "{:#?}", mine.found());
    for defect in mine.defects() {
        assert_eq!(mine.run_script(&defect, &shop_with(&faults).url), Some(1), "{}", defect["title"]);
        assert_eq!(mine.run_script(&defect, &shop_with(&[]).url), Some(0), "{}", defect["title"]);
    }
}

#[test]
#[ignore = "needs curl and jq"]
fn a_script_that_is_not_let_in_gives_no_verdict() {
    let (mine, server) = (Mine::new().with("SHOP_KEY", "0123456789"), shop_with(&ONE_OF_EACH[..1]));
    mine.mine_shop(&server, "--max-rounds 1").exits(1);
    for status in [302, 401, 403, 429] {
        let locked = stand_in(move |_| Some(reply(status, Value::Null)));
        assert_eq!(mine.run_script(&mine.defects()[0], &locked.url), Some(2), "{status}");
    }
    mine.mine_shop(&server, "--max-rounds 1 --header-env X-Key=SHOP_KEY").exits(1);
    assert_eq!(mine.run_script(&mine.defects()[0], &server.url), Some(2), "the script doesn't get the variable");
}

#[test]
#[ignore = "needs a PostgreSQL of the tests' own at ASSIZE_TEST_POSTGRES_URL"]
fn an_internal_error_is_no_refusal() {
    let url = std::env::var("ASSIZE_TEST_POSTGRES_URL").expect("ASSIZE_TEST_POSTGRES_URL");
    let sql = "DO $$ BEGIN IF <n> > 100 THEN RAISE 'n is out of range' USING ERRCODE = 'XX000'; END IF; END $$";
    let statement = json!({"sql": sql, "parameters": {"n": {"type": "integer", "maximum": 100}}, "source": "s"});
    let mine = Mine::new();
    mine.write("fixtures/targets/small.yaml", format!("statements: {{narrow: {statement}}}"));
    mine.run(&format!("mine small 1 --url {url}")).exits(1).says("101 gets an internal error");
    assert_eq!(mine.found(), ["2 SQL narrow"]);
}

#[test]
#[ignore = "needs curl and jq"]
fn a_script_sends_nothing_with_an_id_that_never_came() {
    let server = stand_in(|request| {
        Some(reply(if request.path == "/notes/5151/export" { 500 } else { 200 }, json!({"id": 5151})))
    });
    let mine = Mine::new();
    mine.mine_paths(&server, "/notes: {post: {}}, '/notes/{id}': {delete: {}}, '/notes/{id}/export': {get: {}}")
        .exits(1);
    let defect = mine.defects().into_iter().find(|it| it["path"] == "/notes/{id}/export").unwrap();
    assert_eq!(mine.run_script(&defect, &server.url), Some(1));
    for answer in ["", "{}"] {
        let silent = Server::start(move |_| support::reply(200, &[], answer));
        assert_eq!(mine.run_script(&defect, &silent.url), Some(2), "{answer}");
        assert_eq!(Vec::from_iter(silent.requests().into_iter().map(|it| it.path)), ["/", "/notes"], "{answer}");
    }
}

#[test]
#[ignore = "needs curl and jq"]
fn a_script_deletes_all_that_it_created_at_once() {
    let notes = Arc::new(Mutex::new(BTreeSet::new()));
    let (held, mut id, mut in_a_row) = (notes.clone(), 5000, 0);
    let server = stand_in(move |request| {
        let mut notes = held.lock().unwrap();
        (id, in_a_row) = (id + 1, if request.method == "POST" { in_a_row + 1 } else { 0 });
        Some(match request.method.as_str() {
            "POST" if in_a_row == 4 => reply(500, json!({})),
            "POST" if notes.insert(format!("/notes/{id}")) => reply(201, json!({"id": id})),
            "DELETE" => reply(if notes.remove(&request.path) { 200 } else { 404 }, json!({})),
            _ => reply(200, json!(*notes)),
        })
    });
    let mine = Mine::new();
    mine.mine_paths(&server, "/notes: {post: {}, get: {}}, '/notes/{id}': {delete: {}}").exits(1).says("at once");
    assert_eq!(mine.run_script(&mine.defects()[0], &server.url), Some(1));
    assert_eq!(*notes.lock().unwrap(), BTreeSet::new());
}

#[test]
#[ignore = "needs curl and jq"]
fn a_script_sees_a_refusal_that_is_a_false_flag_at_any_depth() {
    let accepting = |largest: u64| {
        checking(move |body| {
            let success =
                body.get("size").is_none_or(|it| it.as_u64().is_some_and(|size| (1..=largest).contains(&size)));
            (200, json!({"result": {"success": success}, "about": "size"}))
        })
    };
    let mine = Mine::new();
    mine.write("fixtures/targets/shop.yaml", "refusal: {select: $..success, unless: [true]}");
    mine.mine_paths(&accepting(3), &format!("/x: {{post: {}}}", taking("size: {enum: [1, 2]}"))).exits(1);
    let exit = |largest| mine.run_script(&mine.defects()[0], &accepting(largest).url);
    assert_eq!([3, 2].map(exit), [Some(1), Some(0)]);
}
