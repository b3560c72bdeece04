//! How RocksDB is set up for a queue: written at one end, dropped at the other, and seldom read.

use crate::{error::from_rocksdb, records};
use regnal_replica::store::StoreError;
use rocksdb::{BlockBasedOptions, DBCompressionType, DBRecoveryMode, LogLevel, Options};

/// The size of a memtable, and so about that of a WAL file. It bounds both memory and the time to reopen.
pub(crate) const MEMTABLE_BYTES: usize = 8 << 20;

/// Options that the bindings have no setter for.
const UNBOUND: &str = "max_bgerror_resume_count=0; memtable_max_range_deletions=256; allow_fallocate=false";

pub(crate) fn options() -> Result<Options, StoreError> {
    let mut options = Options::default().get_options_from_string(UNBOUND).map_err(from_rocksdb)?;

    // Only this mode opens after any torn write, and allows recycling. The mark finds what it drops.
    options.set_wal_recovery_mode(DBRecoveryMode::PointInTime);
    options.set_merge_operator_associative("regnal.tally", records::add_to_tally);
    options.set_recycle_log_file_num(2);
    // This makes a flush close the old WAL file before it offers it for reuse. Otherwise the close, which truncates
    // the file, can come after the reuse and cut off new writes.
    options.set_atomic_flush(true);

    options.set_write_buffer_size(MEMTABLE_BYTES);
    options.set_max_write_buffer_number(3);
    options.set_allow_concurrent_memtable_write(false);

    // A compaction copies only the keys of large entries, and a blob file goes when its last entry does. That
    // makes it cheap to compact after every flush, which returns space at once and lets no tombstone linger.
    options.set_enable_blob_files(true);
    options.set_min_blob_size(1 << 10);
    options.set_num_levels(2);
    options.set_level_zero_file_num_compaction_trigger(1);
    options.set_target_file_size_base(2 << 20);
    options.set_compression_type(DBCompressionType::None);
    options.set_bytes_per_sync(1 << 20);

    // Entries are read once and in order, so the kernel's cache is enough.
    let mut table = BlockBasedOptions::default();
    table.disable_cache();
    table.set_block_size(16 << 10);
    options.set_block_based_table_factory(&table);
    options.set_advise_random_on_open(false);
    options.set_max_open_files(128);
    options.set_max_file_opening_threads(1);

    options.set_max_manifest_file_size(256 << 10);
    options.set_log_level(LogLevel::Warn);
    options.set_max_log_file_size(1 << 20);
    options.set_keep_log_file_num(3);
    options.set_stats_dump_period_sec(0);
    options.set_stats_persist_period_sec(0);
    Ok(options)
}
