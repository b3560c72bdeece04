.PHONY: build demo test partition-test setup

# Every binary, into target/release.
build: setup
	cargo build --release --workspace --bins

# Three counter processes lose their leader and carry on.
demo: setup
	cargo run --release -p regnal-counter --bin regnal-counter -- demo

test: setup
	cargo test --workspace

partition-test: setup
	cargo test -p regnal-tests --test partitions

# Finds or installs libclang and RocksDB. Plain `cargo` works afterwards.
setup:
	@scripts/setup
