//! Reading a project's history, from a stand-in for GitHub or an export.

use serde_json::{Value, json};

use super::planted::ONE_OF_EACH;
use super::stand_in::{path_and_query, reply, stand_in};
use super::{Mine, pause, read_json, shop_with};

const MODEL: &str = "results/intelligence/shop/threat_model.json";

fn issue(number: u32, title: &str, label: &str) -> Value {
    json!({"number": number, "title": title, "body": null, "html_url": format!("issues/{number}"), "labels": [{"name": label}]})
}

fn pull(number: u32, title: &str, merged_at: Value) -> Value {
    json!({"number": number, "title": title, "html_url": format!("pull/{number}"), "pull_request": {"merged_at": merged_at}})
}

#[test]
fn pages_are_followed_and_a_rate_limit_is_waited_out() {
    let mut is_limited = true;
    let github = stand_in(move |request| {
        let (path, query) = path_and_query(request);
        Some(match (path, query.get("after")) {
            ("/repos/a/b/issues", None) => {
                reply(200, json!([issue(1, "Panic on empty shelf", "bug"), pull(2, "Fix a crash", json!(null))]))
                    .with("link", r#"</repos/a/b/issues?after=x>; rel="next", </last>; rel="last""#)
            }
            ("/repos/a/b/issues", _) if std::mem::take(&mut is_limited) => reply(403, json!({})).with("retry-after", 0),
            ("/repos/a/b/issues", _) => reply(
                200,
                json!([
                    pull(3, "Fix a crash in search", json!("2025-01-01T00:00:00Z")),
                    issue(4, "Add colours", "feature")
                ]),
            ),
            _ => reply(
                200,
                json!([{"sha": "abc", "commit": {"message": "Fix the count\n\nIt was off."}}, {"sha": "d", "commit": {"message": "Fix a race"}}]),
            ),
        })
    });
    let mine = Mine::new().with("GITHUB_TOKEN", "ghp_0123456789").with_github(&github);
    mine.run("intel shop --repo a/b --max-commits 1").exits(0).says("2 bug reports");
    let corpus = read_json(&mine.path("results/intelligence/shop/issue_corpus.json"));
    assert_eq!(
        corpus["items"].as_array().unwrap().iter().map(|item| &item["url"]).collect::<Vec<_>>(),
        ["issues/1", "pull/3", "issues/4", "abc"]
    );
    let model = read_json(&mine.path(MODEL));
    assert_eq!((&model["shapes"][0]["name"], &model["shapes"][0]["count"]), (&json!("crash"), &json!(2)));
    assert!(github.requests().iter().all(|request| request.headers["authorization"] == "Bearer ghp_0123456789"));

    let asked = github.requests().len();
    mine.run("intel shop").exits(0).says("(cached");
    mine.run("intel shop --repo a/b --max-issues 1 --max-commits 0 --force").exits(0).says("1 bug report ");
    assert_eq!(github.requests().len(), asked + 1);
    mine.run(&format!("intel shop --repo a/b --max-issues {} --force", usize::MAX)).exits(0).says("2 bug reports");
}

#[test]
fn a_long_rate_limit_or_a_link_elsewhere_ends_the_reading_and_says_so() {
    let elsewhere = stand_in(|_| Some(reply(200, json!([]))));
    let link = format!("<{}/more>; rel=\"next\"", elsewhere.url);
    let github = stand_in(move |request| {
        Some(match path_and_query(request).0 {
            "/repos/a/b/issues" => reply(200, json!([issue(1, "Crash", "bug")])).with("link", &link),
            _ => reply(403, json!({})).with("x-ratelimit-remaining", 0).with("x-ratelimit-reset", u32::MAX),
        })
    });
    let mine = Mine::new().with_github(&github);
    mine.run("intel shop --repo a/b").exits(0).says("on another host").says("rate limit lasts").says("GITHUB_TOKEN");
    assert!(elsewhere.requests().is_empty());
    let asked = github.requests().len();
    mine.run("intel shop --repo a/b").exits(0).says("only part of its sources could be read").never_says("(cached");
    assert!(github.requests().len() > asked);
    mine.run("intel other --repo a/c").exits(2).says("can't read the issues of a/c");
}

#[test]
fn history_marks_what_is_reported_and_silences_what_is_by_design() {
    let (mine, server) = (Mine::new(), shop_with(&ONE_OF_EACH));
    let issues = json!([
        issue(1, "Listing tasks accepts a negative limit", "works as intended"),
        issue(2, "search returns 500 when k is 50", "bug"),
        issue(3, "Crash when a title is long", "bug"),
    ]);
    mine.write("export.json", format!("\u{feff}{issues:#}\r\n[]"));
    mine.run("intel shop --from export.json").exits(0).says("1 by design");
    mine.mine_shop(&server, "--intel false --max-rounds 1").exits(1);
    let novelty = |defect: &Value| format!("{} {}", defect["type"], defect["votes"]["novelty"]["vote"]);
    assert_eq!(mine.defects().iter().map(novelty).collect::<Vec<_>>(), [r#"3 "reported""#, r#"4 "new""#, r#"2 "new""#]);
    assert!(mine.result("defects.json")["rejected"].to_string().contains("call it intended: issues/1"));

    let places_of_limits = |mine: &Mine| -> usize {
        let probes = mine.result("rounds/1/probes.json")["probes"].as_array().unwrap().clone();
        (0..probes.len()).filter(|place| probes[*place]["strategy"] == "boundary.limit").sum()
    };
    let with_history = places_of_limits(&mine);
    std::fs::remove_file(mine.path("results/mine/strategy_registry.json")).unwrap();
    mine.mine_shop(&server, "--intel off --max-rounds 1").exits(1);
    assert!(with_history < places_of_limits(&mine), "crashes put limits earlier");
    mine.write("export.json", "[1, 2]");
    mine.run("intel shop --from export.json").exits(2).says("holds no issue");
}

#[test]
fn history_that_an_interruption_cut_short_is_not_cached() {
    let (mut pause, stopper) = pause();
    let github = stand_in(move |_| {
        pause.once();
        Some(reply(200, json!([issue(1, "Crash", "bug")])))
    });
    let mine = Mine::new().with_github(&github);
    assert_eq!(stopper.stop(&mine, "intel shop --repo a/b", "INT"), Some(130));
    assert!(!mine.exists(MODEL));
}
