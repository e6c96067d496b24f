//! One instruction's view of a block. All reads and writes of a machine's memory go through it.

use std::any::Any;
use std::sync::Arc;

use super::rows::BLOCK;
use super::tape::{Instruction, Place};
use crate::math::simd::*;
use crate::random::{Generator, Stream};

/// What a call keeps from block to block.
pub(super) type State = Option<Box<dyn Any + Send>>;

/// What uniform calls have made for later ones to read, each with the number of its call.
pub(super) type Shared = Vec<(usize, Arc<dyn Any + Send + Sync>)>;

/// The `HOISTED` mask that leaves every operand to be read in the loop.
pub(super) const ANY: u32 = u32::MAX;

/// Vectors from those being read to those being asked for.
const AHEAD: usize = 6 * BLOCK / LANES;

/// Which of a block's values are rows: all in the first `whole` vectors, and `depths[l]` in lane `l`.
#[derive(Clone, Copy)]
pub(super) struct Valid<S: Simd> {
    pub whole: usize,
    pub depths: V<S>,
}

pub struct Call<'a> {
    addresses: &'a [*mut Lanes],
    results: &'a [Place],
    operands: &'a [Place],
    uniform: u32,
    uniforms: Place,
    len: usize,
    /// What to prefetch, a vector a step, if not null. A table is read in bursts between the arithmetic, and the
    /// hardware would not fetch ahead through the pauses.
    ahead: *const Lanes,
    extras: Option<(&'a mut Stream, &'a mut State)>,
    /// The machine's shared objects, and this call's number.
    shared: Option<(&'a mut Shared, usize)>,
}

impl<'a> Call<'a> {
    /// # Safety
    ///
    /// `instruction` must come from the tape that `places` and `uniforms` do, and `addresses` must
    /// hold each of that tape's places: one vector for a uniform place and `len` for any other, valid
    /// for reading and, for the results, for writing. Nothing else may use them while the call lives.
    #[inline(always)]
    pub(super) unsafe fn new(
        instruction: &Instruction,
        (places, uniforms): (&'a [Place], Place),
        addresses: &'a [*mut Lanes],
        len: usize,
    ) -> Self {
        let (first, results) = (instruction.first as usize, instruction.results as usize);
        // SAFETY: the scheduler put the instruction's places at these positions.
        let (results, operands) = unsafe {
            let operands = first + results..first + results + instruction.operands as usize;
            (places.get_unchecked(first..first + results), places.get_unchecked(operands))
        };
        let ahead = instruction
            .fetches
            .map_or(std::ptr::null_mut(), |column| addresses[column as usize].wrapping_add(AHEAD));
        Self {
            addresses,
            results,
            operands,
            uniform: instruction.uniform,
            uniforms,
            len,
            ahead,
            extras: None,
            shared: None,
        }
    }

    #[inline(always)]
    pub(super) fn with(
        self,
        stream: &'a mut Stream,
        state: &'a mut State,
        shared: (&'a mut Shared, usize),
    ) -> Self {
        Self { extras: Some((stream, state)), shared: Some(shared), ..self }
    }

    /// The vectors in the block.
    #[inline(always)]
    pub fn vectors(&self) -> usize {
        self.len
    }

    #[inline(always)]
    pub fn arity(&self) -> usize {
        self.operands.len()
    }

    /// Whether operand `k` is the same in every vector of the block. Its lanes may still differ.
    #[inline(always)]
    pub fn is_uniform(&self, k: usize) -> bool {
        self.operands[k] < self.uniforms
    }

    #[inline(always)]
    fn address(&self, place: Place) -> *mut Lanes {
        // SAFETY: `new` was promised an address for each place.
        unsafe { *self.addresses.get_unchecked(place as usize) }
    }

    /// Operand `k`: one vector if it is uniform, else the block's.
    #[inline(always)]
    pub fn operand(&self, k: usize) -> &[Lanes] {
        let len = if self.is_uniform(k) { 1 } else { self.len };
        // SAFETY: `new` was promised these lengths, and writing needs `&mut self`.
        unsafe { std::slice::from_raw_parts(self.address(self.operands[k]), len) }
    }

    /// Vector `i` of operand `k`.
    #[inline(always)]
    pub fn read(&self, k: usize, i: usize) -> Lanes {
        self.operand(k)[if self.is_uniform(k) { 0 } else { i }]
    }

    /// Result `k`.
    #[inline(always)]
    pub fn result(&mut self, k: usize) -> &mut [Lanes] {
        let len = if self.results[k] < self.uniforms { 1 } else { self.len };
        // SAFETY: `new` was promised these lengths, and `&mut self` rules out any other view.
        unsafe { std::slice::from_raw_parts_mut(self.address(self.results[k]), len) }
    }

    #[inline(always)]
    fn extras(&mut self) -> (&mut Stream, &mut State) {
        let (stream, state) = self.extras.as_mut().expect("primitives get a stream and a state");
        (stream, state)
    }

    /// The first result as plain numbers, and the stream to fill it from.
    pub fn output_and_stream(&mut self) -> (&mut [f64], &mut Stream) {
        let out: *mut [f64] = self.result(0).as_flattened_mut();
        // SAFETY: the stream is no part of the machine's vectors, and both borrow from `self`.
        (unsafe { &mut *out }, self.extras().0)
    }

    /// Runs `body` with a value that this instruction keeps from block to block, such as a table.
    /// Results must not depend on what the value held before.
    pub fn with_state<T: Any + Send, R>(
        &mut self,
        init: impl FnOnce() -> T,
        body: impl FnOnce(&mut Self, &mut T) -> R,
    ) -> R {
        let kept = self.extras().1.take().and_then(|state| state.downcast().ok());
        let mut state: Box<T> = kept.unwrap_or_else(|| Box::new(init()));
        let result = body(self, &mut state);
        *self.extras().1 = Some(state);
        result
    }

    /// Keeps an `object` that is no number, such as a factored matrix, for later calls and for copies of the
    /// machine. Gives a handle, which this call must pass on as a result. The call must be uniform.
    pub fn share(&mut self, object: Arc<dyn Any + Send + Sync>) -> f64 {
        let (all, own) = self.shared.as_mut().expect("primitives may share");
        all.retain(|(call, _)| call != own);
        all.push((*own, object));
        *own as f64
    }

    /// The object that has this `handle`.
    pub fn shared<T: Any + Send + Sync>(&self, handle: f64) -> Arc<T> {
        let found =
            self.shared.iter().flat_map(|(all, _)| all.iter()).find(|(call, _)| *call == handle as usize);
        found
            .and_then(|(_, object)| object.clone().downcast().ok())
            .expect("a handle comes from an earlier call")
    }

    /// All that are shared of this type, which may save making one again.
    pub fn all_shared<T: Any + Send + Sync>(&self) -> impl Iterator<Item = Arc<T>> {
        self.shared
            .iter()
            .flat_map(|(all, _)| all.iter())
            .filter_map(|(_, object)| object.clone().downcast().ok())
    }

    #[inline(always)]
    fn reader<S: Simd, const N: usize, const HOISTED: u32>(&self, simd: S) -> Reader<S, N, HOISTED> {
        assert!(self.operands.len() == N && self.len > 0);
        assert!(HOISTED == ANY || HOISTED == self.uniform || self.len == 1);
        let (mut from, mut steps, mut firsts) = ([std::ptr::null(); N], [0; N], [splat(simd, 0.0); N]);
        for k in 0..N {
            from[k] = self.address(self.operands[k]).cast_const();
            steps[k] = (!(if HOISTED == ANY { self.uniform } else { HOISTED }) >> k & 1) as usize;
            // SAFETY: every place holds at least one vector.
            firsts[k] = load(simd, unsafe { &*from[k] });
        }
        Reader { from, steps, firsts, ahead: self.ahead }
    }

    /// Sets the `M` results to `f` of the `N` operands. Those in `HOISTED` are read only once.
    #[inline(always)]
    pub(super) fn apply<S: Simd, const N: usize, const M: usize, const HOISTED: u32>(
        &mut self,
        simd: S,
        mut f: impl FnMut([V<S>; N]) -> [V<S>; M],
    ) {
        assert!(self.results.len() == M);
        let (reader, mut to) = (self.reader::<S, N, HOISTED>(simd), [std::ptr::null_mut(); M]);
        for (k, to) in to.iter_mut().enumerate() {
            *to = self.address(self.results[k]);
        }
        for i in 0..self.len {
            // SAFETY: `i < len`.
            let results = f(unsafe { reader.at(i) });
            for k in 0..M {
                // SAFETY: `i < len`, and a result is uniform only where `len` is 1.
                unsafe { to[k].add(i).write(results[k].to_array()) };
            }
        }
    }

    /// Folds the operands' rows into `WAYS` running values, which keep the adders busy.
    #[inline(always)]
    #[allow(clippy::needless_range_loop)]
    pub(super) fn fold<S: Simd, const N: usize, const M: usize, const HOISTED: u32, const WAYS: usize>(
        &self,
        valid: Valid<S>,
        start: [V<S>; M],
        step: impl Fn([V<S>; M], [V<S>; N]) -> [V<S>; M],
    ) -> [[V<S>; M]; WAYS] {
        let (reader, mut running) = (self.reader::<S, N, HOISTED>(valid.depths.simd), [start; WAYS]);
        let rounds = valid.whole.min(self.len) / WAYS;
        // Index loops: an iterator adaptor may stay a call, which would spill every register.
        for i in 0..rounds {
            for k in 0..WAYS {
                // SAFETY: `WAYS rounds <= len`.
                running[k] = step(running[k], unsafe { reader.at(WAYS * i + k) });
            }
        }
        for i in WAYS * rounds..self.len {
            // SAFETY: `i < len`.
            let (is_row, next) = (valid.depths.simd_gt(i as f64), step(running[0], unsafe { reader.at(i) }));
            for k in 0..M {
                running[0][k] = is_row.select(next[k], running[0][k]);
            }
        }
        running
    }

    #[inline(always)]
    pub(super) fn uniform_mask(&self) -> u32 {
        self.uniform
    }

    /// Sets the result to `f` of the operands, a vector at a time. Mark `f` `#[inline(always)]`.
    #[inline(always)]
    pub fn map<S: Simd, const N: usize>(&mut self, simd: S, mut f: impl FnMut([V<S>; N]) -> V<S>) {
        self.map_many(
            simd,
            #[inline(always)]
            |args| [f(args)],
        );
    }

    /// [`Call::map`] for a cheap `f`, with a second loop for the usual set of uniform operands.
    #[inline(always)]
    pub fn map_cheap<S: Simd, const N: usize, const HOISTED: u32>(
        &mut self,
        simd: S,
        f: impl Fn([V<S>; N]) -> V<S>,
    ) {
        if self.uniform != HOISTED {
            return self.map(simd, f);
        }
        self.apply::<S, N, 1, HOISTED>(
            simd,
            #[inline(always)]
            |args| [f(args)],
        );
    }

    /// [`Call::map`] for several results.
    #[inline(always)]
    pub fn map_many<S: Simd, const N: usize, const M: usize>(
        &mut self,
        simd: S,
        f: impl FnMut([V<S>; N]) -> [V<S>; M],
    ) {
        self.apply::<S, N, M, ANY>(simd, f);
    }

    /// [`Call::map`] with random numbers.
    #[inline(always)]
    pub fn draw<S: Simd, const N: usize>(
        &mut self,
        simd: S,
        mut f: impl FnMut(&mut Generator<S>, [V<S>; N]) -> V<S>,
    ) {
        let mut generator = self.extras().0.open(simd);
        self.map(
            simd,
            #[inline(always)]
            |args| f(&mut generator, args),
        );
        generator.close(self.extras().0);
    }

    /// [`Call::map`] with a standard normal number for each row.
    #[inline(always)]
    pub(super) fn draw_normal<S: Simd, const N: usize>(
        &mut self,
        simd: S,
        f: impl Fn(V<S>, [V<S>; N]) -> V<S>,
    ) {
        let reader = self.reader::<S, N, ANY>(simd);
        let (out, stream) = self.output_and_stream();
        let mut generator = stream.open(simd);
        generator.normals(
            out.as_chunks_mut().0,
            // SAFETY: `i` numbers a vector of the result, which is no longer than the block.
            #[inline(always)]
            |i, z| f(z, unsafe { reader.at(i) }),
        );
        generator.close(stream);
    }
}

/// A call's operands, ready for a loop.
struct Reader<S: Simd, const N: usize, const HOISTED: u32> {
    from: [*const Lanes; N],
    steps: [usize; N],
    firsts: [V<S>; N],
    ahead: *const Lanes,
}

impl<S: Simd, const N: usize, const HOISTED: u32> Reader<S, N, HOISTED> {
    /// # Safety
    ///
    /// `i` must be below the call's count of vectors.
    #[inline(always)]
    #[allow(clippy::needless_range_loop)]
    unsafe fn at(&self, i: usize) -> [V<S>; N] {
        if !self.ahead.is_null() {
            prefetch(self.ahead.wrapping_add(i));
        }
        let mut values = self.firsts;
        for k in 0..N {
            if HOISTED == ANY || HOISTED >> k & 1 == 0 {
                // SAFETY: the caller vouches for `i`, and the step of a uniform operand is 0.
                values[k] = load(values[k].simd, unsafe { &*self.from[k].add(i * self.steps[k]) });
            }
        }
        values
    }
}
