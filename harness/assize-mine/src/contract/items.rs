//! Finds the resources of an API: which endpoints create things, and at which path each thing then is.

use super::resources::{Resource, path_shape};
use super::{Endpoint, nouns};
use crate::input;

const CREATES: [&str; 3] = ["create", "add", "new"];
const DELETES: [&str; 4] = ["delete", "drop", "remove", "destroy"];

/// The endpoints that may be called, each with its [`path_shape`].
struct Api<'a>(Vec<(String, &'a Endpoint)>);

/// Parents come before their children.
pub fn find(endpoints: &[Endpoint]) -> Vec<Resource> {
    let api = Api(endpoints.iter().filter(|it| it.left_out.is_none()).map(|it| (path_shape(&it.path), it)).collect());
    let mut writers: Vec<_> =
        api.0.iter().filter(|(_, it)| matches!(it.method.as_str(), "POST" | "PUT") && !it.only_reads()).collect();
    // Of several writers to the same items, the first is their creator.
    writers.sort_by_key(|(shape, it)| match (it.method.as_str(), shape.ends_with("{}")) {
        ("POST", true) if it.says_created() => 0,
        ("POST", false) => 1,
        (_, true) => 2,
        _ => 3,
    });
    let mut resources: Vec<Resource> = Vec::new();
    let mut elsewhere = Vec::new();
    for (shape, creator) in writers {
        let all = shape.trim_end_matches("/{}");
        let item = if all == shape { api.item_below(all) } else { Some(shape.clone()) };
        let is_taken = |item: &String| resources.iter().any(|it| it.item.as_ref() == Some(item));
        match item {
            Some(item) if is_taken(&item) || all != shape && api.item_below(all).as_ref() != Some(&item) => {}
            Some(item) => resources.push(api.resource(creator, all, Some(&item))),
            None if creator.method != "POST" => {}
            None => match api.home_of(creator) {
                Some(home) => elsewhere.push((creator, all, home)),
                None => resources.extend(api.without_item(creator, all)),
            },
        }
    }
    // The plainest of several creators stands for the items. The others' things are only deleted there.
    elsewhere.sort_by_key(|(it, _, home)| (it.path_parameters().len(), !has_noun(home, it.last_word()), it.path.len()));
    for (creator, all, home) in elsewhere {
        let mut resource = Resource { home: Some(home.clone()), ..api.resource(creator, all, Some(&home)) };
        resource.noun = noun_of(&home);
        if resources.iter().any(|it| it.item == resource.item) {
            (resource.item, resource.reader, resource.deleter, resource.updaters) = (None, None, None, Vec::new());
        }
        resources.push(resource);
    }
    resources.sort_by_key(|resource| (resource.creator.matches('/').count(), resource.item.is_none()));
    resources
}

/// The last word of a path's shape, in the singular.
pub fn noun_of(shape: &str) -> String {
    let word = shape.rsplit('/').find(|segment| !segment.is_empty() && !segment.starts_with('{'));
    input::singular(&input::words(word.unwrap_or_default()).concat())
}

fn has_noun(shape: &str, noun: &str) -> bool {
    nouns::canonical(&noun_of(shape)) == nouns::canonical(noun)
}

impl Endpoint {
    /// Whether the spec lists a 201 among its answers.
    pub fn says_created(&self) -> bool {
        self.statuses.iter().any(|status| status == "201")
    }
}

impl<'a> Api<'a> {
    fn at(&self, method: &str, shape: &str) -> Option<&'a Endpoint> {
        self.0.iter().find(|(own, it)| own == shape && it.method == method).map(|it| it.1)
    }

    /// The shape of a collection's items. It has several parameters if no path goes on after fewer.
    fn item_below(&self, all: &str) -> Option<String> {
        let own_parameters = |(shape, _): &(String, _)| {
            let rest = shape.strip_prefix(all)?.strip_prefix('/')?;
            Some(rest.split('/').take_while(|segment| *segment == "{}").count()).filter(|count| *count > 0)
        };
        let is_deleter =
            |(shape, it): &&(String, &Endpoint)| it.method == "DELETE" && shape.trim_end_matches("/{}") == all;
        let deleted = self.0.iter().filter(is_deleter).filter_map(own_parameters).min();
        let count = deleted.or_else(|| self.0.iter().filter_map(own_parameters).min())?;
        Some(format!("{all}{}", "/{}".repeat(count)))
    }

    /// The path of what a creator makes, if that isn't below its own: by its links, its answer's schema or its noun.
    fn home_of(&self, creator: &Endpoint) -> Option<String> {
        let says_created = creator.says_created();
        let evidence = |(shape, it): &(String, &Endpoint)| {
            let is_linked = creator.links.iter().any(|link| link.endpoint == it.key());
            // Writes that are queued all answer with a task, so only a read's schema says what is at a path.
            let schema = it.output.reference.as_ref().filter(|_| it.method == "GET");
            let is_alike = schema.is_some() && schema == creator.output.reference.as_ref();
            let is_named = has_noun(shape, creator.last_word()) && (says_created || it.last_word().ends_with('s'));
            // An action on an item often answers with that item.
            let is_own_parent = path_shape(&creator.path).starts_with(&format!("{shape}/"));
            let is_new = says_created || is_named || creator.last_word().ends_with('s');
            let fits = is_linked && is_new && !is_own_parent || is_alike && is_new || is_named && !is_own_parent;
            fits.then(|| (!is_linked, self.at("DELETE", shape).is_none(), !is_alike, !is_named, shape.len()))
        };
        let items =
            self.0.iter().filter(|(shape, it)| shape.ends_with("/{}") && ["GET", "DELETE"].contains(&&*it.method));
        items.filter_map(|item| Some((evidence(item)?, &item.0))).min().map(|(_, shape)| shape.clone())
    }

    /// A resource whose things have no path: they are only listed, or `/things/drop` deletes what `/things/create` made.
    fn without_item(&self, creator: &Endpoint, all: &str) -> Option<Resource> {
        let mut resource = self.resource(creator, all, None);
        if input::is_named(creator.last_word(), &CREATES) {
            let (things, _) = all.rsplit_once('/')?;
            let paths = DELETES.map(|verb| format!("{things}/{verb}"));
            let deleter = paths.iter().find_map(|path| self.at("POST", path).or(self.at("DELETE", path)));
            (resource.noun, resource.deleter) = (noun_of(things), deleter.map(Endpoint::key));
            return Some(resource);
        }
        (creator.says_created() || resource.lister.is_some() || creator.last_word().ends_with('s')).then_some(resource)
    }

    fn resource(&self, creator: &Endpoint, all: &str, item: Option<&str>) -> Resource {
        let mut counting = Vec::from(["/count", "_count", "/total", "/stats"].map(|ending| format!("{all}{ending}")));
        if let Some((parent, _)) = all.rsplit_once('/') {
            counting.extend(parent.ends_with("{}").then(|| parent.to_owned()));
            counting.extend([format!("{parent}/count"), format!("{parent}/stats")]);
        }
        let on_item = |method: &str| self.at(method, item?).map(Endpoint::key);
        let user =
            item.and_then(|item| self.0.iter().filter(|(own, _)| own.starts_with(item)).min_by_key(|it| it.0.len()));
        let mut scope = user.map(|(_, it)| it.path_parameters()).unwrap_or_default();
        let item_path = item.unwrap_or_default();
        scope.truncate(item_path.matches("{}").count());
        scope.drain(..item_path.trim_end_matches("/{}").matches("{}").count().min(scope.len()));
        Resource {
            noun: noun_of(all),
            item: item.map(Into::into),
            home: None,
            parameter: scope.pop().unwrap_or_default(),
            scope,
            creator: creator.key(),
            reader: on_item("GET"),
            updaters: ["PUT", "PATCH"].into_iter().filter_map(on_item).filter(|key| *key != creator.key()).collect(),
            deleter: on_item("DELETE"),
            lister: self.at("GET", all).map(Endpoint::key),
            counters: counting.iter().filter_map(|shape| self.at("GET", shape)).map(Endpoint::key).collect(),
        }
    }
}
