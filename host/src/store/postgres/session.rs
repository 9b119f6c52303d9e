//! One connection to PostgreSQL, used from a thread that may block.

use std::collections::HashMap;
use std::future::poll_fn;
use std::ops::ControlFlow;
use std::pin::pin;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::future::maybe_done;
use futures_util::{FutureExt, TryStreamExt};
use tokio::runtime::Runtime;
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_postgres::{AsyncMessage, Client, RowStream, SimpleQueryMessage};

use super::address::Database;
use super::dialect;
use super::failure::{Failure, describe};
use crate::domain::{Code, Error, Result};
use crate::store::backend::RowSink;
use crate::store::sql::Value;

const OLDEST_VERSION: u32 = 14;

/// Every query is written for an index, whatever its parameters. The planner would otherwise choose to scan a table
/// while that is small, and keep the plan as it grows.
const SETTINGS: &str = "SET search_path = hcx; SET enable_seqscan = off; SET plan_cache_mode = force_generic_plan; SET jit = off";

pub struct Statement {
    sql: String,
    params: Vec<Value<'static>>,
}

impl Statement {
    pub fn new(sql: &str, params: &[Value]) -> Self {
        Self {
            sql: sql.into(),
            params: params.iter().map(Value::to_owned).collect(),
        }
    }

    pub fn bytes(&self) -> usize {
        self.sql.len() + self.params.iter().map(Value::bytes).sum::<usize>()
    }
}

/// A statement as the database knows it, and which of the given values each of its parameters takes.
struct Prepared(tokio_postgres::Statement, Vec<usize>);

pub struct Session {
    client: Client,
    prepared: HashMap<String, Prepared>,
    notifications: mpsc::UnboundedReceiver<String>,
    /// The driver is asynchronous. It runs on the caller's thread, and only while the caller waits for it.
    runtime: Runtime,
    /// How long the database may take to answer.
    pub limit: Duration,
}

impl Session {
    pub fn connect(database: &Database, limit: Duration) -> Result<Self, Failure> {
        Self::untouched(database, limit)?.set_up()
    }

    pub fn set_up(self) -> Result<Self, Failure> {
        self.run_script(SETTINGS).map(|()| self)
    }

    /// A session on the first host that takes one, with none of hcx's settings yet.
    pub fn untouched(database: &Database, limit: Duration) -> Result<Self, Failure> {
        let (count, first) = (database.hosts.len(), database.latest.load(Relaxed));
        let mut causes = Vec::new();
        for place in (first..count).chain(0..first) {
            match Self::on_host(database, place, limit) {
                Err(Failure::Lost(cause)) => causes.push(cause),
                outcome => return outcome.inspect(|_| database.latest.store(place, Relaxed)),
            }
        }
        Err(Failure::Lost(causes.join("; ")))
    }

    fn on_host(database: &Database, place: usize, limit: Duration) -> Result<Self, Failure> {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_io()
            .enable_time()
            .build();
        let runtime = runtime.map_err(|cause| Failure::Lost(cause.to_string()))?;
        let connecting = async {
            let connected = database.hosts[place].connect(database.tls.clone()).await;
            connected.map_err(|cause| Failure::Lost(describe(&cause)))
        };
        let (client, mut connection) = within(&runtime, database.connect_timeout, connecting)?;
        require_usable(
            connection.parameter("server_version"),
            connection.parameter("server_encoding"),
        )?;

        let (sender, notifications) = mpsc::unbounded_channel();
        runtime.spawn(async move {
            while let Some(Ok(message)) = poll_fn(|context| connection.poll_message(context)).await
            {
                if let AsyncMessage::Notification(notification) = message {
                    _ = sender.send(notification.payload().to_owned());
                }
            }
        });
        Ok(Self {
            client,
            prepared: HashMap::new(),
            notifications,
            runtime,
            limit,
        })
    }

    /// The one value that a query gives. Nothing is prepared for it.
    pub fn text_of(&self, sql: &str) -> Result<Option<String>, Failure> {
        let messages = within(&self.runtime, self.limit, async {
            Ok(self.client.simple_query(sql).await?)
        })?;
        Ok(messages.iter().find_map(|message| match message {
            SimpleQueryMessage::Row(row) => row.get(0).map(String::from),
            _ => None,
        }))
    }

    /// Runs statements that take no parameters, and that are not worth preparing.
    pub fn run_script(&self, sql: &str) -> Result<(), Failure> {
        within(&self.runtime, self.limit, async {
            Ok(self.client.batch_execute(sql).await?)
        })
    }

    /// Sends a statement, and does not wait for its answer.
    pub fn send(&self, sql: &str) {
        self.runtime.block_on(async {
            self.client.batch_execute(sql).now_or_never();
            tokio::task::yield_now().await;
        });
    }

    /// Runs the statements in one round trip. `each` gets the rows of the last.
    pub fn run(&mut self, statements: &[Statement], each: &mut RowSink) -> Result<(), Failure> {
        for statement in statements {
            self.prepare(&statement.sql)?;
        }
        within(&self.runtime, self.limit, async {
            // A request is sent when it is first polled, so this sends them all, in order.
            let mut replies = Vec::from_iter(
                statements
                    .iter()
                    .map(|it| Box::pin(maybe_done(self.start(it)))),
            );
            for reply in &mut replies {
                reply.as_mut().now_or_never();
            }
            let count = replies.len();
            for (mut reply, number) in replies.into_iter().zip(1..) {
                reply.as_mut().await;
                let Some(rows) = reply.as_mut().take_output() else {
                    continue;
                };
                let mut rows = pin!(rows?);
                while let Some(row) = rows.try_next().await? {
                    if number == count && each(&dialect::decode(&row)?)? == ControlFlow::Break(()) {
                        break;
                    }
                }
            }
            Ok(())
        })
    }

    fn prepare(&mut self, sql: &str) -> Result<(), Failure> {
        if !self.prepared.contains_key(sql) {
            let (translated, used) = dialect::translate(sql);
            let statement = within(&self.runtime, self.limit, async {
                Ok(self.client.prepare(&translated).await?)
            })?;
            self.prepared.insert(sql.into(), Prepared(statement, used));
        }
        Ok(())
    }

    async fn start(&self, statement: &Statement) -> Result<RowStream, Failure> {
        let Prepared(prepared, used) = &self.prepared[&statement.sql];
        let params = used
            .iter()
            .zip(prepared.params())
            .map(|(&index, wanted)| dialect::encode(&statement.params[index], wanted));
        let params = params.collect::<Result<Vec<_>>>()?;
        Ok(self
            .client
            .query_raw(prepared, params.iter().map(AsRef::as_ref))
            .await?)
    }

    /// The payload of the next notification, or None if there is none within `time`.
    pub fn next_notification(&mut self, time: Duration) -> Result<Option<String>, Failure> {
        match self
            .runtime
            .block_on(async { timeout(time, self.notifications.recv()).await })
        {
            Ok(None) => Err(Failure::Lost("the connection was closed".into())),
            Ok(payload) => Ok(payload),
            Err(_) => Ok(None),
        }
    }
}

fn within<T>(
    runtime: &Runtime,
    limit: Duration,
    work: impl Future<Output = Result<T, Failure>>,
) -> Result<T, Failure> {
    let late = |_| {
        Err(Failure::Lost(format!(
            "it did not answer within {} s",
            limit.as_secs()
        )))
    };
    runtime
        .block_on(async { timeout(limit, work).await })
        .unwrap_or_else(late)
}

fn require_usable(version: Option<&str>, encoding: Option<&str>) -> Result<(), Error> {
    let version = version.unwrap_or_default();
    let major = version.split(|c: char| !c.is_ascii_digit()).next();
    if major.and_then(|it| it.parse().ok()) < Some(OLDEST_VERSION) {
        return Code::StorageError.refuse(
            format!(
                "The database runs PostgreSQL {version}, and hcx needs {OLDEST_VERSION} or later."
            ),
            "Upgrade it, or name another.",
        );
    }
    match encoding {
        Some("UTF8") => Ok(()),
        other => Code::StorageError.refuse(
            format!(
                "The database's encoding is {}, and hcx needs UTF8.",
                other.unwrap_or("unknown")
            ),
            "Make one with `createdb --encoding UTF8 --template template0`.",
        ),
    }
}
