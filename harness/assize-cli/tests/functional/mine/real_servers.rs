//! The known defects of real HTTP servers. CI runs these tests in a network namespace that has only loopback.

use std::collections::BTreeSet;
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use serde_json::{Value, json};

use super::Mine;
use super::real_systems::path_with;

struct Chroma(Child, String);

impl Chroma {
    fn start(mine: &Mine) -> Self {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let mut command = Command::new("chroma");
        command
            .args(["run", "--host", "127.0.0.1", "--port", &port.to_string(), "--path"])
            .arg(mine.path(&format!("data-{port}")));
        command
            .env("PATH", path_with("ASSIZE_TEST_CHROMA_BIN"))
            .env("ANONYMIZED_TELEMETRY", "False")
            .current_dir(mine.path(""));
        let chroma = Self(
            command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap(),
            format!("http://127.0.0.1:{port}"),
        );
        let is_up = |_| {
            TcpStream::connect(("127.0.0.1", port))
                .inspect_err(|_| std::thread::sleep(Duration::from_millis(50)))
                .is_ok()
        };
        assert!((0..1200).any(is_up));
        chroma
    }

    fn is_dead(&mut self) -> bool {
        self.0.try_wait().unwrap().is_some()
    }
}

impl Drop for Chroma {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

/// The report that has this identity.
fn find(mine: &Mine, identity: &str) -> Option<Value> {
    mine.defects().into_iter().find(|defect| defect["identities"].as_array().unwrap().contains(&json!(identity)))
}

fn report(mine: &Mine, identity: &str) -> Value {
    find(mine, identity).unwrap_or_else(|| panic!("no {identity} among {:#?}", mine.found()))
}

#[test]
#[ignore = "needs Chroma 1.5.9 in ASSIZE_TEST_CHROMA_BIN or on PATH, curl and jq"]
fn chromas_known_defects_are_found_and_each_reproduces() {
    let mine = Mine::new().with("PATH", path_with("ASSIZE_TEST_CHROMA_BIN")).with("EVAL_RUN_DESTRUCTIVE", 0);
    mine.run("mine chroma 1.5.9").exits(1).says("Going on without a threat model");
    let collections = "/api/v2/tenants/{tenant}/databases/{database}/collections";
    let known = [
        format!("3 crashed POST {collections} body.configuration.hnsw.max_neighbors"),
        format!("3 failed POST {collections}/{{collection_id}}/query body.ids"),
        format!("3 dropped POST {collections} body.metadata.extra"),
        format!("3 dropped POST {collections} body.metadata.extra.tokens"),
        "3 dropped GET /api/v2/collections/{crn} boundary.usual".into(),
        "4 inconsistent PATCH /api/v2/tenants/{tenant_name} stored".into(),
        format!("4 inconsistent POST {collections}/{{collection_id}}/delete reported"),
        format!("4 inconsistent POST {collections}/{{collection_id}}/query query.limit limits"),
        format!("1 accepted GET {collections} query.limit minimum"),
    ];
    let reports = BTreeSet::from_iter(known.iter().map(|identity| report(&mine, identity)["id"].to_string()));
    assert_eq!(reports.len(), known.len(), "two causes share a report");
    let defects = mine.defects();
    assert!(defects.len() <= known.len() + 4, "{:#?}", mine.found());

    // Each case starts a server of its own.
    assert_eq!(mine.run_reproductions(), vec!["known_bug"; defects.len()]);
    let mut chroma = Chroma::start(&mine);
    for defect in &defects {
        assert_eq!(mine.run_script(defect, &chroma.1), Some(1), "{}", defect["title"]);
        if defect["symptom"] == "crashed" || chroma.is_dead() {
            chroma = Chroma::start(&mine);
        }
    }
}

/// The routes that the profile's store uses, with few fields, since Milvus takes seconds to create a collection.
fn part_of_milvus() -> Value {
    let post = |mut fields: Value| {
        fields["collectionName"] = json!({"type": "string"});
        let required = Vec::from_iter(fields.as_object().unwrap().keys().cloned());
        let schema = json!({"type": "object", "properties": fields, "required": required});
        json!({"post": {"requestBody": {"required": true, "content": {"application/json": {"schema": schema}}}}})
    };
    json!({"openapi": "3.1.0", "paths": {
        "/v1/vector/collections/create": post(json!({"dimension": {"type": "integer", "maximum": 32768}})),
        "/v1/vector/collections/drop": post(json!({})),
        "/v1/vector/insert": post(json!({"data": {}})),
        "/v1/vector/query": post(json!({"filter": {}})),
        "/v1/vector/search": post(json!({"vector": {"type": "array", "items": {"type": "number"}}})),
    }})
}

#[test]
#[ignore = "needs Milvus 2.3.5's milvus-server in ASSIZE_TEST_MILVUS_BIN or on PATH"]
fn milvus_is_started_and_its_failures_inside_a_200_are_found() {
    let mine = Mine::new().with("PATH", path_with("ASSIZE_TEST_MILVUS_BIN")).with("EVAL_RUN_DESTRUCTIVE", 0);
    mine.write("milvus.json", part_of_milvus().to_string());
    let search = "2 failed POST /v1/vector/search body.vector";
    let mut ended = mine.run("mine milvus 2.3.5 --openapi milvus.json --max-rounds 1 --max-time 2m");
    // A slow machine doesn't get as far as the search within that time.
    if find(&mine, search).is_none() {
        ended = mine.resume();
    }
    ended.exits(1);
    let assertion = report(&mine, search)["response"].clone();
    assert_eq!((&assertion["status"], &assertion["body"]["code"]), (&json!(200), &json!(65535)));
    assert!(assertion["body"]["message"].as_str().unwrap().contains("Assert"), "{assertion}");
    let refusal = report(&mine, "2 failed POST /v1/vector/collections/create body.dimension");
    assert_eq!(refusal["response"]["body"]["code"], 65535);
    assert!(mine.defects().iter().all(|defect| defect["type"] != 4), "{:#?}", mine.found());
}
