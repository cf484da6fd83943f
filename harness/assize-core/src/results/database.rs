//! The history that machines share, in PostgreSQL.
//!
//! The tables have a schema of their own, which Supabase doesn't publish. A pooler such as PgBouncer may
//! stand in between, so every statement is unnamed and runs inside a transaction, and no lock outlasts one.

use std::collections::HashMap;
use std::path::Path;
use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use serde::Serialize;
use serde::de::DeserializeOwned;
use sqlx::postgres::{PgArguments, PgConnectOptions};
use sqlx::query::{Query, QueryScalar};
use sqlx::{Connection, PgConnection, Postgres};

use super::feedback::{Item, Tracker};
use super::{RunInfo, Tally};
use crate::files::{self, StoreError};
use crate::record::CaseRecord;
use crate::secrets::Masker;

/// Add to the end only. Version N is the Nth.
const MIGRATIONS: &[&str] = &[include_str!("migrations/1.sql")];
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const QUERY_TIMEOUT: Duration = Duration::from_secs(120);
/// Every writer takes this lock. Its number only has to differ from those of other programs.
const WRITE_LOCK: &str = "SELECT pg_advisory_xact_lock(107152776723045)";

#[derive(Debug)]
pub struct Database {
    connection: PgConnection,
    masker: Masker,
}

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error(transparent)]
    Sql(#[from] sqlx::Error),
    #[error(transparent)]
    Document(#[from] StoreError),
    #[error("a stored finding can't be read: {0}")]
    Item(#[from] serde_json::Error),
    #[error("its tables have version {0}, and this version of Assize knows up to {known}: upgrade Assize", known = MIGRATIONS.len())]
    Newer(i32),
    #[error("its URL doesn't start with postgres://")]
    NotPostgres,
}

type Answer<'a, T> = LocalBoxFuture<'a, Result<T, StoreError>>;

impl Database {
    /// Also applies the migrations that the database lacks.
    pub fn connect(url: &str, masker: Masker) -> Answer<'_, Self> {
        let own = masker.clone();
        let connect = async move {
            if !url.starts_with("postgres") {
                return Err(Error::NotPostgres);
            }
            // PgBouncer refuses this start-up parameter.
            let options = url.parse::<PgConnectOptions>()?.extra_float_digits(None);
            let mut connection = PgConnection::connect_with(&options).await?;
            migrate(&mut connection).await.map(|()| Self { connection, masker: own })
        };
        Box::pin(async move { within(CONNECT_TIMEOUT, &masker, connect).await })
    }

    /// The newest `most` of the runs that are wanted, newest first. They are filtered here, because PostgreSQL can't
    /// look into a document that holds a NUL.
    pub fn runs<'a>(&'a mut self, most: usize, is_wanted: &'a dyn Fn(&RunInfo) -> bool) -> Answer<'a, Vec<RunInfo>> {
        let connection = &mut self.connection;
        let read = async move {
            let (mut runs, mut offset, mut limit) = (Vec::new(), 0_i64, 100_i64);
            while runs.len() < most {
                let select = texts("SELECT info::text FROM assize.runs ORDER BY started DESC, id LIMIT $1 OFFSET $2");
                let page: Vec<RunInfo> = documents(read_all(connection, select.bind(limit).bind(offset)).await?)?;
                let is_last = (page.len() as i64) < limit;
                runs.extend(page.into_iter().filter(is_wanted));
                if is_last {
                    break;
                }
                (offset, limit) = (offset + limit, limit * 2);
            }
            runs.truncate(most);
            Ok(runs)
        };
        within(QUERY_TIMEOUT, &self.masker, read)
    }

    pub fn run_ids(&mut self) -> Answer<'_, Vec<String>> {
        within(QUERY_TIMEOUT, &self.masker, read_all(&mut self.connection, texts("SELECT id FROM assize.runs")))
    }

    pub fn run<'a>(&'a mut self, id: &'a str) -> Answer<'a, Option<(RunInfo, Vec<CaseRecord>)>> {
        let read = async {
            let mut transaction = self.connection.begin().await?;
            let info = stored_info(&mut transaction, id).await?;
            let records = stored_records(&mut transaction, id).await?;
            transaction.commit().await?;
            let Some(mut info) = info else { return Ok(None) };
            info.settle(&Tally::of(&records));
            Ok(Some((info, records)))
        };
        within(QUERY_TIMEOUT, &self.masker, read)
    }

    /// Adds records to a run and shows them to the findings, all or nothing. `recount` also renews the run's totals.
    pub fn upload<'a>(
        &'a mut self,
        info: &'a RunInfo,
        records: &'a [CaseRecord],
        recount: bool,
    ) -> Answer<'a, Tracker> {
        let connection = &mut self.connection;
        let write = async move {
            let mut transaction = connection.begin().await?;
            statement(WRITE_LOCK).execute(&mut *transaction).await?;
            let mut whole = info.clone();
            if let Some(stored) = stored_info(&mut transaction, &info.id).await? {
                stored.check_profile(info.profile.as_deref())?;
                whole.absorb(&stored);
            }
            put_info(&mut transaction, &whole).await?;
            put_records(&mut transaction, &info.id, records).await?;
            if recount {
                whole.settle(&Tally::of(&stored_records(&mut transaction, &info.id).await?));
                put_info(&mut transaction, &whole).await?;
            }
            let observe = |tracker: &mut Tracker| {
                if info.kind == super::RunKind::Test {
                    records.iter().for_each(|record| tracker.observe(record, &whole));
                }
            };
            let tracker = change_findings(&mut transaction, &observe).await?;
            Ok(transaction.commit().await.map(|()| tracker)?)
        };
        within(QUERY_TIMEOUT, &self.masker, write)
    }

    pub fn change_findings<'a>(&'a mut self, change: &'a dyn Fn(&mut Tracker)) -> Answer<'a, Tracker> {
        let write = async {
            let mut transaction = self.connection.begin().await?;
            statement(WRITE_LOCK).execute(&mut *transaction).await?;
            let tracker = change_findings(&mut transaction, change).await?;
            Ok(transaction.commit().await.map(|()| tracker)?)
        };
        within(QUERY_TIMEOUT, &self.masker, write)
    }
}

fn within<'a, T>(
    timeout: Duration,
    masker: &'a Masker,
    work: impl Future<Output = Result<T, Error>> + 'a,
) -> Answer<'a, T> {
    Box::pin(async move {
        let cause = match tokio::time::timeout(timeout, work).await {
            Ok(Ok(done)) => return Ok(done),
            Ok(Err(error)) => masker.mask(&error.to_string()),
            Err(_) => format!("no answer within {} s", timeout.as_secs()),
        };
        Err(StoreError::Other(format!("can't use the database: {cause}")))
    })
}

async fn read_all(
    connection: &mut PgConnection,
    select: QueryScalar<'static, Postgres, String, PgArguments>,
) -> Result<Vec<String>, Error> {
    let mut transaction = connection.begin().await?;
    let rows = select.fetch_all(&mut *transaction).await?;
    transaction.commit().await?;
    Ok(rows)
}

fn statement(sql: &'static str) -> Query<'static, Postgres, PgArguments> {
    sqlx::query(sql).persistent(false)
}

fn texts(sql: &'static str) -> QueryScalar<'static, Postgres, String, PgArguments> {
    sqlx::query_scalar(sql).persistent(false)
}

fn json(document: &impl Serialize) -> String {
    serde_json::to_string(document).unwrap_or_default()
}

fn documents<T: DeserializeOwned>(texts: Vec<String>) -> Result<Vec<T>, Error> {
    Ok(texts.iter().map(|text| files::parse(text.as_bytes(), Path::new("a row"))).collect::<Result<_, _>>()?)
}

async fn migrate(connection: &mut PgConnection) -> Result<(), Error> {
    let mut transaction = connection.begin().await?;
    let mut version = stored_version(&mut transaction).await?;
    // Nearly always there is nothing to do, and then neither the lock nor the right to create is needed.
    if version < MIGRATIONS.len() as i32 {
        statement(WRITE_LOCK).execute(&mut *transaction).await?;
        let set_up = "CREATE SCHEMA IF NOT EXISTS assize; \
                      CREATE TABLE IF NOT EXISTS assize.migrations (version integer PRIMARY KEY, applied timestamptz NOT NULL DEFAULT now())";
        sqlx::raw_sql(set_up).execute(&mut *transaction).await?;
        version = stored_version(&mut transaction).await?;
    }
    let pending = MIGRATIONS.get(version as usize..).ok_or(Error::Newer(version))?;
    for (version, migration) in (version + 1..).zip(pending) {
        sqlx::raw_sql(*migration).execute(&mut *transaction).await?;
        statement("INSERT INTO assize.migrations (version) VALUES ($1)")
            .bind(version)
            .execute(&mut *transaction)
            .await?;
    }
    Ok(transaction.commit().await?)
}

async fn stored_version(connection: &mut PgConnection) -> Result<i32, Error> {
    let table = texts("SELECT tablename::text FROM pg_tables WHERE schemaname = 'assize' AND tablename = 'migrations'");
    if table.fetch_optional(&mut *connection).await?.is_none() {
        return Ok(0);
    }
    Ok(sqlx::query_scalar("SELECT coalesce(max(version), 0) FROM assize.migrations")
        .persistent(false)
        .fetch_one(connection)
        .await?)
}

async fn stored_info(connection: &mut PgConnection, id: &str) -> Result<Option<RunInfo>, Error> {
    Ok(documents(texts("SELECT info::text FROM assize.runs WHERE id = $1").bind(id).fetch_all(connection).await?)?
        .pop())
}

async fn stored_records(connection: &mut PgConnection, id: &str) -> Result<Vec<CaseRecord>, Error> {
    documents(texts("SELECT record::text FROM assize.results WHERE run_id = $1").bind(id).fetch_all(connection).await?)
}

async fn put_info(connection: &mut PgConnection, info: &RunInfo) -> Result<(), Error> {
    let upsert = "INSERT INTO assize.runs VALUES ($1, $2, $3::timestamptz, $4, $5::json) \
                  ON CONFLICT (id) DO UPDATE SET started = excluded.started, passed = excluded.passed, info = excluded.info";
    statement(upsert)
        .bind(&info.id)
        .bind(info.kind.as_str())
        .bind(info.started.to_string())
        .bind(info.passed)
        .bind(json(info))
        .execute(connection)
        .await?;
    Ok(())
}

async fn put_records(connection: &mut PgConnection, run: &str, records: &[CaseRecord]) -> Result<(), Error> {
    const BATCH: usize = 500;
    let upsert = "INSERT INTO assize.results SELECT $1, name, status, ms, record::json, ended \
                  FROM unnest($2::text[], $3::text[], $4::float8[], $5::text[], $6::int8[]) AS given (name, status, ms, record, ended) \
                  ON CONFLICT (run_id, name) DO UPDATE SET status = excluded.status, ms = excluded.ms, record = excluded.record, \
                  ended_micros = excluded.ended_micros \
                  WHERE (excluded.status <> 'skipped', excluded.ended_micros) >= (results.status <> 'skipped', results.ended_micros)";
    for batch in records.chunks(BATCH) {
        let column = |cell: fn(&CaseRecord) -> String| batch.iter().map(cell).collect::<Vec<_>>();
        let insert = statement(upsert)
            .bind(run)
            .bind(column(|record| record.name.clone()))
            .bind(column(|record| record.status.to_string()));
        insert
            .bind(batch.iter().map(|record| record.ms).collect::<Vec<_>>())
            .bind(column(json))
            .bind(batch.iter().map(|record| record.ended).collect::<Vec<_>>())
            .execute(&mut *connection)
            .await?;
    }
    Ok(())
}

/// The caller must hold the write lock.
async fn change_findings(connection: &mut PgConnection, change: &dyn Fn(&mut Tracker)) -> Result<Tracker, Error> {
    let stored = texts("SELECT item::text FROM assize.feedback ORDER BY id").fetch_all(&mut *connection).await?;
    let stored: Vec<Item> = stored.iter().map(|text| serde_json::from_str(text)).collect::<Result<_, _>>()?;
    let mut tracker = Tracker::new(stored.clone());
    change(&mut tracker);
    let before: HashMap<_, _> = stored.iter().map(|item| (&item.id, item)).collect();
    let changed: Vec<_> = tracker.items().into_iter().filter(|item| before.get(&item.id) != Some(&item)).collect();
    if !changed.is_empty() {
        let upsert = "INSERT INTO assize.feedback SELECT id, name, state, item::json \
                      FROM unnest($1::text[], $2::text[], $3::text[], $4::text[]) AS given (id, name, state, item) \
                      ON CONFLICT (id) DO UPDATE SET state = excluded.state, item = excluded.item";
        let column = |cell: fn(&Item) -> String| changed.iter().map(cell).collect::<Vec<_>>();
        let insert = statement(upsert).bind(column(|item| item.id.clone())).bind(column(|item| item.case.clone()));
        insert.bind(column(|item| item.state.as_str().into())).bind(column(json)).execute(connection).await?;
    }
    Ok(tracker)
}
