#![expect(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use lanecast::{Backend, Code, Converter, ScaleRule};

use crate::support::blocks::{CALLS, Matrix, Types};
use crate::support::calls::Pair;
use crate::support::tensor::{Tensor, every_code};

thread_local!(static ALLOCATIONS: Cell<usize> = const { Cell::new(0) });

struct Counting;

// SAFETY: every call goes on to the system allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn only_convert_to_vec_allocates() {
    const COUNT: usize = 5001;
    let (mut src, mut dst) = (vec![0u64; COUNT], vec![0u64; COUNT]);
    let (src, dst) = (bytemuck::cast_slice_mut(&mut src), bytemuck::cast_slice_mut(&mut dst));
    for converter in Backend::available().map(|backend| Converter::new().with_backend(backend)) {
        for (pair, call) in Pair::all().flat_map(|pair| pair.calls().map(move |call| (pair, call)))
        {
            let before = ALLOCATIONS.get();
            pair.run(
                call,
                converter,
                &mut src[..COUNT * pair.from.size()],
                &mut dst[..COUNT * pair.to.size()],
            );
            converter.swap_raw_in_place(dst, pair.to.size()).unwrap();
            let made = ALLOCATIONS.get() - before;
            assert_eq!(made, usize::from(format!("{call:?}") == "ToVec"), "{pair:?}, {call:?}");
        }
    }
}

#[test]
fn scaled_blocks_do_not_allocate() {
    for types in Types::all() {
        let matrix = Matrix::random(types, [9, 300], [4, 32], &mut fastrand::Rng::with_seed(1));
        for (call, converter) in CALLS
            .into_iter()
            .flat_map(|call| matrix.on_every_backend().into_iter().map(move |on| (call, on)))
        {
            matrix.with_slices(|slices| {
                let before = ALLOCATIONS.get();
                (types.run)(call, converter, matrix.blocks(), slices);
                assert_eq!(ALLOCATIONS.get(), before, "{call:?}, {types:?}");
            });
        }
    }
}

#[test]
fn no_encoding_allocates() {
    let mut random = fastrand::Rng::with_seed(2);
    for code in every_code() {
        let rule = if code == Code::U4x2 { ScaleRule::Search } else { ScaleRule::Ocp };
        let tensor = Tensor { rule, ..Tensor::random(code, [2, 3, 300], [1, 32], &mut random) };
        let (piece, converters) = (tensor.piece(), tensor.on_every_backend());
        let (mut bytes, before) = (tensor.bytes(&piece), ALLOCATIONS.get());
        for (&call, &converter) in
            tensor.calls().iter().flat_map(|call| converters.iter().map(move |on| (call, on)))
        {
            tensor.run(call, converter, &piece, bytes.each_mut().map(Vec::as_mut_slice));
        }
        assert_eq!(ALLOCATIONS.get(), before, "{piece:?}");
    }
}

#[test]
#[cfg(feature = "std")]
fn streams_and_samples_do_not_allocate() {
    use lanecast::{Endian, F16};
    let (mut bytes, mut values) = (vec![0; 20_002], vec![0f32; 10_001]);
    let before = ALLOCATIONS.get();
    lanecast::decode_from::<F16, f32>(&*bytes, Endian::Big, &mut values).unwrap();
    lanecast::encode_to::<f32, F16>(&values, Endian::Big, &mut *bytes).unwrap();
    lanecast::decode_samples::<i16, f32>(&bytes, Endian::Big, 1.0, 0.0, &mut values).unwrap();
    lanecast::encode_samples::<f32, i16>(&values, Endian::Big, 1.0, 0.0, &mut bytes).unwrap();
    assert_eq!(ALLOCATIONS.get(), before);
}

#[test]
fn transposing_does_not_allocate() {
    for pair in crate::transposed::each_width() {
        let case = crate::transposed::Case::plain(pair, [150, 200]);
        let (mut src, mut dst, before) = (case.src.clone(), case.want.clone(), ALLOCATIONS.get());
        case.check_in(lanecast::Converter::new(), &mut src, &mut dst);
        assert_eq!(ALLOCATIONS.get(), before, "{pair:?}");
    }
}

#[test]
#[cfg(feature = "ggml")]
fn blocks_of_ggml_and_mixed_fields_do_not_allocate() {
    let before = ALLOCATIONS.get();
    crate::ggml::run_every_type();
    lanecast::swap_fields_in_place(&mut [0; 700], &[4, 1, 2]).unwrap();
    assert_eq!(ALLOCATIONS.get(), before);
}
