//! Compiled tapes, kept by the structure of what they compute.

use std::any::Any;
use std::cell::RefCell;
use std::convert::Infallible;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::Model;

const CAPACITY: usize = 256;

/// Collects what is hashed, so that equal keys mean equal values.
struct Transcript(Vec<u8>);

impl Hasher for Transcript {
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    fn finish(&self) -> u64 {
        unreachable!("only the bytes are used")
    }
}

pub(super) fn transcribe(value: impl Hash) -> Vec<u8> {
    let mut transcript = Transcript(Vec::with_capacity(512));
    value.hash(&mut transcript);
    transcript.0
}

/// What `compile` makes for `task` on models of this structure. `task` must name the purpose and
/// hold everything else that `compile` reads.
pub fn compiled<T: Any + Send + Sync>(
    models: &[&Model],
    task: impl Hash,
    compile: impl FnOnce() -> T,
) -> Arc<T> {
    let Ok(made) = try_compiled(models, task, || Ok::<_, Infallible>(compile()));
    made
}

/// The same, where compiling may fail.
pub fn try_compiled<T: Any + Send + Sync, E>(
    models: &[&Model],
    task: impl Hash,
    compile: impl FnOnce() -> Result<T, E>,
) -> Result<Arc<T>, E> {
    // One cache a thread needs no lock, which a fork could leave held.
    thread_local!(static CACHE: RefCell<FxHashMap<Vec<u8>, Arc<dyn Any + Send + Sync>>> = RefCell::default());
    let mut key = transcribe(task);
    models.iter().for_each(|model| key.extend_from_slice(&model.key));
    if let Some(found) =
        CACHE.with_borrow(|cache| cache.get(&key).cloned()).and_then(|found| found.downcast().ok())
    {
        return Ok(found);
    }
    let made = Arc::new(compile()?);
    CACHE.with_borrow_mut(|cache| {
        if cache.len() >= CAPACITY {
            cache.clear();
        }
        cache.insert(key, made.clone());
    });
    Ok(made)
}
