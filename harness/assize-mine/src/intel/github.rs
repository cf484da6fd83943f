//! Reads a repository's history from GitHub's REST API.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use assize_base::backoff::{Backoff, GiveUp, LONGEST_WAIT};
use reqwest::Response;
use serde_json::Value;
use url::Url;

use super::Origin;
use super::corpus::Item;
use crate::documents::Fallback;
use crate::host::{self, Host};

const PER_PAGE: usize = 100;
const RETRIES: u32 = 3;

/// What was read before a failure is kept, with a fallback that says so.
pub async fn fetch(host: &Host, repository: &str, origin: &Origin, fallbacks: &mut Vec<Fallback>) -> Result<Vec<Item>> {
    let is_name = |part: &str| {
        !part.trim_matches('.').is_empty() && part.chars().all(|it| it.is_ascii_alphanumeric() || "-_.".contains(it))
    };
    let is_repository = repository.split_once('/').is_some_and(|(owner, name)| is_name(owner) && is_name(name));
    ensure!(is_repository, "`{repository}` is not owner/name");
    let api = &host.settings.github_api;
    let mut items = Vec::new();
    for (what, query, most) in [("issues", "state=all&", origin.max_issues), ("commits", "", origin.max_commits)] {
        let first =
            format!("{}/repos/{repository}/{what}?{query}per_page={}", api.trim_end_matches('/'), most.min(PER_PAGE));
        let mut found = Vec::new();
        let read = read_pages(host, Url::parse(&first).context("mine.github_api isn't a URL")?, most, &mut found).await;
        items.append(&mut found);
        match read {
            Err(error) if items.is_empty() => {
                return Err(error.context(format!("can't read the {what} of {repository}")));
            }
            Err(error) => fallbacks.push(Fallback::new(format!("only part of the {what} was read"), error)),
            Ok(()) => {}
        }
    }
    Ok(items)
}

async fn read_pages(host: &Host, first: Url, most: usize, found: &mut Vec<Item>) -> Result<()> {
    let mut next = Some(first.clone());
    // Pull requests that weren't merged take up places, and a server could link pages in a ring.
    let mut pages_left = most.saturating_add(10);
    while found.len() < most
        && pages_left > 0
        && let Some(url) = next.take()
    {
        ensure!(url.origin() == first.origin(), "the next page is on another host, which is never followed");
        pages_left -= 1;
        let response = get(host, &url).await?;
        next = header(&response, "link").and_then(|links| {
            let link = links.split('<').find(|link| link.contains(r#"rel="next""#))?;
            url.join(link.split_once('>')?.0).ok()
        });
        let page: Vec<Value> =
            serde_json::from_str(&host::body(response).await?).context("GitHub's answer isn't a list")?;
        next.take_if(|_| page.is_empty());
        found.extend(page.iter().filter_map(Item::read));
        found.truncate(most);
    }
    Ok(())
}

async fn get(host: &Host, url: &Url) -> Result<Response> {
    let token = ["GITHUB_TOKEN", "GH_TOKEN"].into_iter().find_map(|name| host.project.env.get(name));
    let mut headers = vec![("accept".to_owned(), "application/vnd.github+json".to_owned())];
    headers.extend(token.map(|token| ("authorization".to_owned(), format!("Bearer {token}"))));
    let mut backoff = Backoff::new(RETRIES);
    loop {
        host.ensure_not_interrupted()?;
        let response = host.get(url, &headers).await?;
        let status = response.status();
        let number = |name: &str| header(&response, name).and_then(|text| text.parse::<i64>().ok());
        let reset = number("x-ratelimit-reset").filter(|_| number("x-ratelimit-remaining") == Some(0));
        let asked = number("retry-after").or(reset.map(|at| at.saturating_sub(jiff::Timestamp::now().as_second() - 1)));
        let asked = asked.map(|seconds| Duration::from_secs(seconds.max(0).unsigned_abs()));
        let asked = match (status.as_u16(), asked) {
            (200, _) => return Ok(response),
            (403 | 429, Some(_)) | (500.., _) => asked,
            (429, None) => Some(LONGEST_WAIT),
            (401, _) => bail!("GitHub refused the token in GITHUB_TOKEN"),
            _ => bail!("GitHub answered {status}"),
        };
        let hint = if token.is_none() { "; set GITHUB_TOKEN for a higher limit" } else { "" };
        let wait = backoff.next_wait(asked).map_err(|reason| match reason {
            GiveUp::NoRetriesLeft => anyhow!("GitHub answered {status}, {} times", RETRIES + 1),
            GiveUp::WaitTooLong(wait) => anyhow!("GitHub's rate limit lasts another {} s{hint}", wait.as_secs()),
        })?;
        host.say(&format!("GitHub answered {status}; trying again in {:.1} s", wait.as_secs_f64()));
        host.cancel.run_until_cancelled(tokio::time::sleep(wait)).await;
    }
}

fn header<'a>(response: &'a Response, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}
