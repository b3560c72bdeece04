//! How RocksDB is set up, for the log and for a machine's table.

use crate::{error::from_rocksdb, records, turnover::MAX_MEMTABLE_BYTES};
use regnal_replica::store::StoreError;
use rocksdb::{BlockBasedIndexType, BlockBasedOptions, Cache, DBCompressionType, DBRecoveryMode, LogLevel, Options};

const TABLE_MEMTABLE_BYTES: usize = 32 << 20;
const TABLE_CACHE_BYTES: usize = 64 << 20;

/// Options that the bindings have no setter for.
const UNBOUND: &str = "max_bgerror_resume_count=0; memtable_max_range_deletions=256; allow_fallocate=false";

/// For a queue: written at one end, dropped at the other, and seldom read.
pub(crate) fn options() -> Result<Options, StoreError> {
    let mut options = Options::default().get_options_from_string(UNBOUND).map_err(from_rocksdb)?;

    // Only this mode opens after any torn write, and allows recycling. The mark finds what it drops.
    options.set_wal_recovery_mode(DBRecoveryMode::PointInTime);
    options.set_merge_operator_associative("regnal.tally", records::add_to_tally);
    options.set_recycle_log_file_num(2);
    // This makes a flush close the old WAL file before it offers it for reuse. Otherwise the close, which truncates
    // the file, can come after the reuse and cut off new writes.
    options.set_atomic_flush(true);

    options.set_write_buffer_size(MAX_MEMTABLE_BYTES);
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
    Ok(with_small_footprint(options))
}

/// For an ordered map of any size, in at most three memtables and one cache.
pub(crate) fn table_options() -> Result<Options, StoreError> {
    // With no flush at closing, a restart replays the log since the last sync, and subscribers can have that again.
    let unbound = "max_bgerror_resume_count=0; avoid_flush_during_shutdown=true; allow_fallocate=false";
    let mut options = Options::default().get_options_from_string(unbound).map_err(from_rocksdb)?;
    options.set_write_buffer_size(TABLE_MEMTABLE_BYTES);
    options.set_max_write_buffer_number(3);
    options.set_allow_concurrent_memtable_write(false);
    options.set_compression_type(DBCompressionType::None);
    // A sync of the log can have to wait for whatever else is dirty.
    options.set_bytes_per_sync(1 << 20);

    // Indexes and filters grow with the data, so they are cut into blocks that share the cache with it.
    let mut table = BlockBasedOptions::default();
    table.set_block_cache(&Cache::new_lru_cache(TABLE_CACHE_BYTES));
    table.set_bloom_filter(10.0, false);
    table.set_index_type(BlockBasedIndexType::TwoLevelIndexSearch);
    table.set_partition_filters(true);
    table.set_cache_index_and_filter_blocks(true);
    table.set_pin_l0_filter_and_index_blocks_in_cache(true);
    options.set_block_based_table_factory(&table);
    options.set_max_open_files(256);
    Ok(with_small_footprint(options))
}

fn with_small_footprint(mut options: Options) -> Options {
    options.set_max_file_opening_threads(1);
    options.set_max_manifest_file_size(256 << 10);
    options.set_log_level(LogLevel::Warn);
    options.set_max_log_file_size(1 << 20);
    options.set_keep_log_file_num(3);
    options.set_stats_dump_period_sec(0);
    options.set_stats_persist_period_sec(0);
    options
}
