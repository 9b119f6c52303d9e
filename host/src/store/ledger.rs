//! One connection to the ledger, and the transactions that run on it.

use std::cell::RefCell;
use std::time::Duration;

use super::backend::{Backend, Begin, Start};
use super::locks::Lock;
use super::postgres::{Database, IfEmpty, Postgres};
use super::sqlite::Sqlite;
use super::tx::{Records, Tx};
use crate::config::{Environment, Home};
use crate::domain::{Digest, Error, Result, Scope, Token};

#[derive(derive_more::From)]
pub enum Ledger {
    #[from(Sqlite)]
    Sqlite(Box<Sqlite>),
    #[from(Postgres)]
    Postgres(Box<Postgres>),
}

/// Undoes a transaction that was not committed, even after a panic.
struct Ending<'a>(&'a dyn Backend);

impl Drop for Ending<'_> {
    fn drop(&mut self) {
        self.0.end();
    }
}

impl Ledger {
    /// The ledger in a home. `timeout` bounds each wait for another writer.
    pub fn in_home(home: &Home, timeout: Duration) -> Result<Self> {
        Sqlite::open(home, timeout).map(Self::from)
    }

    /// The ledger in the environment's database if it names one, and otherwise the one in its home.
    pub fn open(environment: &Environment, timeout: Duration) -> Result<Self> {
        match &environment.database {
            Some(url) => {
                Postgres::open(&Database::at(url)?, timeout, IfEmpty::Create).map(Self::from)
            }
            None => Self::in_home(&environment.home, timeout),
        }
    }

    fn backend(&self) -> &dyn Backend {
        match self {
            Self::Sqlite(sqlite) => &**sqlite,
            Self::Postgres(postgres) => &**postgres,
        }
    }

    /// Runs `work` on one snapshot, without the write lock.
    pub fn read<T>(&self, scope: &Scope, work: impl FnOnce(&Tx) -> Result<T>) -> Result<T> {
        self.transact(Begin::Read, scope, |tx| work(&tx))
    }

    /// Looks a token up. This is a single query, so it is spared the round trips of a transaction.
    pub fn token(&self, digest: Digest) -> Result<Option<Token>> {
        Tx::new(self.backend(), &Records::default(), Start::default()).token(digest)
    }

    /// Commits all that `work` writes, or none of it.
    ///
    /// If `work` turns out to need a lock that it cannot safely wait for, it is undone and run again with that lock.
    pub fn write<T, E: From<Error>>(
        &self,
        scope: &Scope,
        work: impl Fn(&Tx) -> Result<T, E>,
    ) -> Result<T, E> {
        let mut locks = vec![Lock::of_scope(scope)];
        loop {
            let outcome = self.transact(Begin::Write(&locks), scope, |tx| {
                work(&tx.or_create(scope)?)
            });
            match self.backend().locks_to_start_with() {
                Some(more) => locks = more,
                None => return outcome,
            }
        }
    }

    /// A write in no scope, which keeps every other writer out.
    pub fn write_across<T, E: From<Error>>(
        &self,
        work: impl FnOnce(&Tx) -> Result<T, E>,
    ) -> Result<T, E> {
        self.transact(Begin::Exclusive, &Scope::NONE, |tx| work(&tx))
    }

    fn transact<T, E: From<Error>>(
        &self,
        begin: Begin,
        scope: &Scope,
        work: impl FnOnce(Tx) -> Result<T, E>,
    ) -> Result<T, E> {
        let (backend, writes) = (self.backend(), !matches!(begin, Begin::Read));
        let _ending = Ending(backend);
        let start = backend.begin(begin, scope)?;
        let records = Records::knowing(backend.carried().map(RefCell::take).unwrap_or_default());
        let result = work(Tx::new(backend, &records, start))?;
        if writes {
            Tx::new(backend, &records, start).save_records()?;
            backend.commit()?;
        }
        if let Some(carried) = backend.carried() {
            carried.replace(records.into_known());
        }
        Ok(result)
    }

    /// A value that changes with every write.
    pub fn stamp(&self) -> Result<String> {
        self.backend().stamp()
    }

    /// Removes deleted rows from the disk, as far as the database can.
    pub fn scrub(&self) -> Result<()> {
        self.backend().scrub()
    }

    /// Names each place where deleted text may remain after [`Self::scrub`].
    pub fn traces(&self) -> Vec<String> {
        let Self::Sqlite(sqlite) = self else {
            return vec!["PostgreSQL may still hold it in its free pages, its write-ahead log, its replicas and its backups.".into()];
        };
        let copies = sqlite.earlier_copies().into_iter();
        copies
            .map(|copy| {
                format!(
                    "{} is an earlier copy of the ledger, and may still hold it.",
                    copy.display()
                )
            })
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;
    use std::sync::atomic::AtomicU32;
    use std::sync::atomic::Ordering::Relaxed;

    use super::*;
    use crate::config::Secret;
    use crate::domain::Code;
    use crate::store::cluster::Cluster;

    fn open(cluster: &Cluster) -> Ledger {
        let database = Database::at(&Secret(cluster.url())).unwrap();
        Postgres::open(&database, Duration::from_secs(30), IfEmpty::Create)
            .unwrap()
            .into()
    }

    /// Loads, changes and stores a number, which is right only under the scope's lock.
    fn add_one(tx: &Tx) -> Result<()> {
        let number: i64 = tx.value("SELECT flushed FROM scopes WHERE id = ?", [tx.scope])?;
        tx.set_flush_cursor(number + 1)
    }

    #[test]
    fn two_writes_that_each_need_the_others_scope_both_succeed() {
        let cluster = Cluster::start();
        let [a, b] = ["a", "b"].map(|name| Scope(name.into()));
        let both_hold_their_own = Barrier::new(2);
        let runs = AtomicU32::new(0);
        let write = |own, other| {
            open(&cluster).write(own, |tx| {
                add_one(tx)?;
                if runs.fetch_add(1, Relaxed) < 2 {
                    both_hold_their_own.wait();
                }
                add_one(&tx.within(other)?)
            })
        };
        // The ledger is made first, since making it would wait for the other write.
        open(&cluster);
        std::thread::scope(|threads| {
            threads.spawn(|| write(&a, &b).unwrap());
            write(&b, &a).unwrap();
        });
        assert_eq!(
            runs.into_inner(),
            3,
            "only the one that is out of order starts again"
        );
        assert_eq!(cluster.sql("SELECT flushed FROM scopes"), "2\n2");
    }

    #[test]
    fn a_write_that_ignores_a_failed_statement_commits_nothing() {
        let cluster = Cluster::start();
        let outcome = open(&cluster).write(&Scope("a".into()), |tx| {
            add_one(tx)?;
            _ = tx.attempt(
                || tx.execute("UPDATE scopes SET flushed = 1 / (flushed - 1)", ()),
                |_| false,
            );
            Ok::<_, Error>(())
        });
        assert_eq!(outcome.unwrap_err().code, Code::StorageError);
        assert_eq!(cluster.sql("SELECT count(*) FROM scopes"), "0");
    }
}
