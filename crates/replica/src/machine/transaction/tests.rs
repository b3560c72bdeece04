use super::{Space, Transaction};
use crate::store::{Changes, Frozen, MemoryTable, Row, Rows, StoreError, Table};
use bytes::Bytes;
use proptest::{collection::vec, option, prelude::*, sample::select, test_runner::RngSeed};
use std::ops::{Bound, RangeBounds};
use std::{collections::BTreeMap, sync::Arc};

#[derive(Clone, Debug)]
enum Step {
    Put(Bytes, u8),
    Delete(Bytes),
    /// A row of the library's, which the machine must never see.
    PutSession(Bytes),
    Commit,
    Get(Bytes),
    Range(Bound<Bytes>, Bound<Bytes>),
    Prefixed(Bytes, Option<Bytes>),
    Freeze,
}

fn key() -> impl Strategy<Value = Bytes> {
    vec(select(&[0, 1, 0xff][..]), 0..3).prop_map(Bytes::from)
}

fn step() -> impl Strategy<Value = Step> {
    let bound =
        || prop_oneof![key().prop_map(Bound::Included), key().prop_map(Bound::Excluded), Just(Bound::Unbounded)];
    prop_oneof![
        4 => (key(), any::<u8>()).prop_map(|(key, value)| Step::Put(key, value)),
        2 => key().prop_map(Step::Delete),
        1 => key().prop_map(Step::PutSession),
        1 => Just(Step::Commit),
        1 => key().prop_map(Step::Get),
        2 => (bound(), bound()).prop_map(|(start, end)| Step::Range(start, end)),
        2 => (key(), option::of(key())).prop_map(|(prefix, after)| Step::Prefixed(prefix, after)),
        1 => Just(Step::Freeze),
    ]
}

fn machine_rows(frozen: Frozen) -> Vec<Row> {
    let mut rows = Vec::new();
    let mut visit = |key: &[u8], value: &[u8]| {
        let key = key.strip_prefix(&[Space::Machine as u8]);
        rows.extend(key.map(|key| (Bytes::copy_from_slice(key), Bytes::copy_from_slice(value))));
        Ok(())
    };
    frozen(&mut visit).unwrap();
    rows
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_transaction_reads_like_one_map_whatever_is_committed(steps in vec(step(), 0..120)) {
        let mut state = Transaction::new(Arc::new(MemoryTable::default()));
        let (mut model, mut frozen) = (BTreeMap::<Bytes, Bytes>::new(), Vec::new());
        for step in steps {
            let rows = |keep: &dyn Fn(&Bytes) -> bool| model.clone().into_iter().filter(|(key, _)| keep(key)).collect();
            let all: Vec<Row> = rows(&|_| true);
            match step {
                Step::Put(key, value) => {
                    state.put(&key, vec![value]);
                    model.insert(key, vec![value].into());
                }
                Step::Delete(key) => {
                    state.delete(&key);
                    model.remove(&key);
                }
                Step::PutSession(key) => state.set_in(Space::Session, &key, Some(key.clone())),
                Step::Commit => state.commit().unwrap(),
                Step::Get(key) => assert_eq!(state.get(&key).as_ref(), model.get(&key)),
                Step::Range(start, end) => {
                    let keys = (start, end);
                    assert_eq!(state.range(keys.clone()).collect::<Vec<_>>(), rows(&|key| keys.contains(key)));
                }
                Step::Prefixed(prefix, after) => {
                    let expected = rows(&|key| key.starts_with(&prefix) && Some(key) > after.as_ref());
                    assert_eq!(state.prefixed(&prefix, after.as_deref()).collect::<Vec<_>>(), expected);
                }
                Step::Freeze => frozen.push((state.freeze(), all)),
            }
        }
        frozen.into_iter().for_each(|(frozen, expected)| assert_eq!(machine_rows(frozen), expected));
    }
}

struct Unreadable;

impl Table for Unreadable {
    fn get(&self, _: &[u8]) -> Result<Option<Bytes>, StoreError> {
        Err(StoreError::Damaged("unreadable".into()))
    }

    fn range(&self, start: &[u8], _: &[u8]) -> Rows<'_> {
        Box::new(self.get(start).err().map(Err).into_iter())
    }

    fn write(&self, _: &Changes) -> Result<(), StoreError> {
        panic!("a write that rests on a failed read reached the table")
    }

    fn clear(&self) -> Result<(), StoreError> {
        Ok(())
    }

    fn sync(&self) -> Result<(), StoreError> {
        Ok(())
    }

    fn freeze(&self) -> Frozen {
        Box::new(|_| Ok(()))
    }
}

#[test]
fn nothing_is_committed_after_a_read_that_failed() {
    let reads: [fn(&Transaction) -> bool; 2] =
        [|state| state.get("key").is_none(), |state| state.prefixed(b"", None).next().is_none()];
    for is_empty in reads {
        let mut state = Transaction::new(Arc::new(Unreadable));
        assert!(is_empty(&state));
        state.put("key", "a guess");
        assert!(matches!(state.commit(), Err(StoreError::Damaged(_))));
    }
}
