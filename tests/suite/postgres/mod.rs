//! What is particular to a ledger in PostgreSQL. The tests that hold for both stores are beside their subjects.

mod connecting;
mod failover;
mod moving;
mod servers;
