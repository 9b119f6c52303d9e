//! Runs one test on SQLite and on PostgreSQL.

use std::sync::Arc;

use super::{Cluster, Served, World};

/// Declares a test for each store, from a function that takes a `Store`.
#[macro_export]
macro_rules! on_both_stores {
    ($($name:ident),+ $(,)?) => {$(
        mod $name {
            #[test]
            fn sqlite() {
                super::$name($crate::support::Store::Sqlite);
            }

            #[test]
            fn postgres() {
                super::$name($crate::support::Store::Postgres);
            }
        }
    )+};
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Store {
    Sqlite,
    Postgres,
}

impl Store {
    /// The home of a server, and of its administrator's commands.
    pub fn home(self) -> World {
        let mut home = World::new();
        if self == Self::Postgres {
            let cluster = Cluster::start();
            home.set("HCX_DATABASE_URL", cluster.url());
            home.database = Some(Arc::new(cluster));
        }
        home
    }

    /// A user with these settings. PostgreSQL is reached only through a server, so there the user is the operator of one.
    pub fn user(self, settings: &str) -> World {
        if self == Self::Sqlite {
            return World::with(settings);
        }
        let home = self.home();
        home.configure(settings);
        let server = Served::start(&home, &["serve"]);
        let mut user = server.admit(&home, World::new(), &["me", "--access", "operator"]);
        user.database = home.database.clone();
        user.server = Some(Box::new((server, home)));
        user
    }

    /// A server with these settings, and a client for each of two agents' tokens.
    pub fn team(self, settings: &str) -> (World, Served, World, World) {
        let mut home = self.home();
        home.set("HCX_SCOPE", "app");
        home.configure(settings);
        let server = Served::start(&home, &["serve"]);
        let [first, second] =
            ["first", "second"].map(|name| server.admit(&home, World::new(), &[name]));
        (home, server, first, second)
    }
}
