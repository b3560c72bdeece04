.PHONY: bench build demo test partition-test mutants new-user soak setup

# Every binary, into target/release.
build: setup
	cargo build --release --workspace --bins

# Three counter processes lose their leader and carry on.
demo: setup
	cargo run --release --bin regnal-counter -- demo

test: setup
	cargo test --workspace

# Clusters in one process, then five real ones. Each run of those leaves a report.html.
partition-test: setup
	cargo test --workspace --test partitions
	cargo run --bin jepsen-like -- run --workload counter --faults partition --time 20s --out target/jepsen-like/partition
	cargo run --bin jepsen-like -- run --workload append --faults partition,kill,pause --time 20s --out target/jepsen-like/mix

# Puts each bug in mutants/ into a scratch copy, and fails unless the simulator finds it.
mutants:
	scripts/mutants

# Builds a program and installs the tools outside the checkout, from packaged crates and from git.
new-user: setup
	scripts/new-user

# Fresh seeds on every core, starting from a number that the clock gives.
SOAK_TIME ?= 20m
soak:
	cargo run --release --bin regnal-sim -- --seeds $(shell date +%s)000000.. --time $(SOAK_TIME) --jobs $(shell getconf _NPROCESSORS_ONLN)

# Regnal beside its peers, for about a quarter of an hour. Run nothing else meanwhile. It needs Debian's etcd-server.
# BENCH takes the flags of `regnal-bench compare`, as in `make bench BENCH='--scenarios durable'` or `BENCH=--wide`.
bench: build
	cargo build --release --manifest-path crates/bench/peers/openraft/Cargo.toml --target-dir target/peers
	cargo build --release --manifest-path crates/bench/peers/raft-rs/Cargo.toml --target-dir target/peers
	target/release/regnal-bench compare $(BENCH)

# Finds or installs libclang and RocksDB. Plain `cargo` works afterwards.
setup:
	@scripts/setup
