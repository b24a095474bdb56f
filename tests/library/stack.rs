//! Unoptimised code needs the most stack, so `.ci/features` also runs this without optimisation.

use lanecast::{Backend, Code, Converter, Dtype, ScaleRule};

use crate::support::calls::{Expected, Pair};
use crate::support::tensor::{Tensor, every_code, float};
use crate::support::{Options, blocks, inputs};

/// Half of what musl gives a C thread. An overflow aborts the tests.
const STACK_BYTES: usize = 64 << 10;

fn check_blocks() {
    for types in blocks::Types::all() {
        blocks::Matrix::random(types, [3, 100], [2, 32], &mut fastrand::Rng::with_seed(1)).check();
    }
    let plains = [Dtype::Bf16, Dtype::F16].into_iter().cycle();
    for (code, plain) in every_code().into_iter().zip(plains) {
        Tensor::new(
            code,
            float(Dtype::F32),
            plain,
            [1, 5, 20],
            [9, code.values_in_a_byte() as u64],
        )
        .check();
        let mut zeros = Tensor::new(code, float(Dtype::F16), plain, [1, 3, 100], [1, 32]);
        zeros.rule = if code == Code::U4x2 { ScaleRule::Search } else { ScaleRule::Ocp };
        zeros.check();
    }
}

fn check_transposing() {
    for pair in Pair::all() {
        crate::transposed::Case::plain(pair, [70, 140]).check();
    }
}

#[test]
fn every_call_fits_a_small_stack() {
    let work = || {
        for (pair, options) in Pair::all()
            .flat_map(|pair| Options::covering().step_by(7).map(move |options| (pair, options)))
        {
            let expected = Expected::by_oracle(pair, options, &inputs::specials(pair));
            for count in [3, 100, 5001] {
                expected.check_on_every_backend(pair.calls(), count);
            }
        }
        for backend in Backend::available() {
            crate::samples::check_every_type(
                Converter::new().with_backend(backend),
                100,
                [0.1, 2.0],
            );
        }
        #[cfg(feature = "std")]
        crate::streams::check_some_pairs(5001);
        for (backend, width) in Backend::available()
            .flat_map(|backend| [2, 3, 4, 8, 11, 16].map(|width| (backend, width)))
        {
            for count in [3, 100] {
                Converter::new()
                    .with_backend(backend)
                    .swap_raw_in_place(&mut vec![0; count * width], width)
                    .unwrap();
            }
        }
    };
    let works = [
        work,
        check_blocks,
        check_transposing,
        #[cfg(feature = "ggml")]
        crate::ggml::run_every_type,
    ];
    for work in works {
        std::thread::Builder::new().stack_size(STACK_BYTES).spawn(work).unwrap().join().unwrap();
    }
}
