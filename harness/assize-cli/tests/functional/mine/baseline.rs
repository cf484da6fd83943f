//! `--baseline` fails a run only on defects that an earlier run didn't report.

use super::shop::Fault::*;
use super::{Mine, read_json, shop_with};

#[test]
fn only_a_new_defect_fails_the_run() {
    let mine = Mine::new();
    mine.mine_shop(&shop_with(&[NoLeastLimit, VagueDimension]), "--max-rounds 1").exits(1);
    let id = mine.result("pipeline_state.json")["id"].as_str().unwrap().to_owned();
    // The report of an earlier release has no identities.
    let mut listed = read_json(&mine.last_run().join("defects.json"));
    for defect in listed["defects"].as_array_mut().unwrap() {
        defect.as_object_mut().unwrap().remove("identities").unwrap();
    }
    // As Windows PowerShell's `>` saves it.
    mine.write("known.json", Vec::from_iter(format!("\u{feff}{listed}").encode_utf16().flat_map(u16::to_le_bytes)));

    let against = |faults, run: &str| mine.mine_shop(&shop_with(faults), &format!("--max-rounds 1 --baseline {run}"));
    against(&[NoLeastLimit], "known.json").exits(0).says("(known)").says("0 new");
    let summary = std::fs::read_to_string(mine.last_run().join("summary.md")).unwrap();
    let (_, missing) = summary.split_once("In the baseline, and not found by this run").unwrap();
    assert!(missing.contains("is refused without saying"), "{summary}");

    against(&[NoLeastLimit, FailsAtLargestK], &id).exits(1).says("1 new");
    let new = mine.defects().into_iter().filter(|defect| defect["new"] == true);
    assert_eq!(new.map(|defect| defect["field"].clone()).collect::<Vec<_>>(), ["body.k"]);
}

#[test]
fn a_baseline_that_cannot_be_read_is_refused_before_anything_is_sent() {
    let (mine, server) = (Mine::new(), shop_with(&[]));
    mine.write("other.json", r#"{"format": 1}"#);
    mine.mine_shop(&server, "--baseline absent").exits(2).says("no run has the id absent");
    mine.mine_shop(&server, "--baseline other.json").exits(2).says("isn't the report of a mining run");
    assert!(server.requests().is_empty());
}
