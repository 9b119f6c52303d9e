//! Changes to files, and who answers for them.

pub mod attribution;
pub mod change_records;
pub mod change_set;
pub mod evidence;
pub mod test_counts;
pub mod write_scope;
