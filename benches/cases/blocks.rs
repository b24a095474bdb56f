//! Matrices in scaled blocks, from and to bf16.

use std::cell::RefCell;
use std::hint::black_box;
use std::rc::Rc;

use bytemuck::Pod;
use lanecast::{Backend, Bf16, BlockCode, BlockScale, Blocks, Converter, E8M0, F4x2, F8E4M3};

use super::{Buffers, Case, Contender, Data, HUGE};

const COLUMNS: usize = 4096;

/// A block's shape, and how many values share a byte.
#[derive(Clone, Copy)]
struct Scheme([usize; 2], usize);

impl Scheme {
    fn blocks(self, values: usize) -> Blocks {
        Blocks::new([values / COLUMNS, COLUMNS], self.0).unwrap()
    }

    fn scales(self, values: usize) -> usize {
        self.blocks(values).scale_shape().iter().product()
    }

    /// The codes and the scales of `Data::Weights`.
    fn quantized<Q: BlockCode + Pod, C: BlockScale + Pod>(self) -> (Vec<Q>, Vec<C>) {
        let pattern = Data::Weights.pattern::<Bf16>(0.0);
        let weights: Vec<Bf16> = pattern.chunks(2).map(bytemuck::pod_read_unaligned).collect();
        let mut codes = vec![Q::zeroed(); weights.len() / self.1];
        let mut scales = vec![C::zeroed(); self.scales(weights.len())];
        Converter::new()
            .quantize(&weights, self.blocks(weights.len()), &mut codes, &mut scales)
            .unwrap();
        (codes, scales)
    }

    /// The scalar backend would take minutes.
    fn add_backends<C: BlockScale + Pod>(
        self,
        case: &mut Case,
        scales: Vec<C>,
        call: impl Fn(Converter, &mut Buffers, &mut [C]) + Copy + 'static,
    ) {
        let count = self.scales(case.values);
        let scales = Rc::new(RefCell::new(Vec::from_iter(scales.into_iter().cycle().take(count))));
        let bytes = 2 * case.values + case.values / self.1 + count * size_of::<C>();
        let named = Backend::available().skip(1).map(|backend| (backend.name(), backend));
        for (name, backend) in [("lanecast", Backend::best())].into_iter().chain(named) {
            let scales = Rc::clone(&scales);
            let repeat = Box::new(move |buffers: &mut Buffers, times: u64| {
                for _ in 0..times {
                    call(
                        Converter::new().with_backend(backend),
                        black_box(buffers),
                        &mut scales.borrow_mut(),
                    );
                }
            });
            case.contenders.push(Contender { name: name.to_owned(), bytes, repeat });
        }
    }

    fn dequantize<Q: BlockCode + Pod, C: BlockScale + Pod>(
        self,
        name: &'static str,
        values: usize,
    ) -> Case {
        let codes = move || bytemuck::cast_slice(&self.quantized::<Q, C>().0).to_vec();
        let mut case = Case::new::<Q, Bf16>(name, values, Data::Weights, codes);
        self.add_backends(
            &mut case,
            self.quantized::<Q, C>().1,
            move |converter, buffers, scales| {
                let (codes, dst) =
                    (buffers.src.first::<Q>(values / self.1), buffers.dst.first::<Bf16>(values));
                converter.dequantize(codes, scales, self.blocks(values), dst).unwrap();
            },
        );
        case
    }

    fn quantize<Q: BlockCode + Pod, C: BlockScale + Pod>(
        self,
        name: &'static str,
        values: usize,
    ) -> Case {
        let mut case = Case::new::<Bf16, Q>(name, values, Data::Weights, || {
            Data::Weights.pattern::<Bf16>(0.0)
        });
        self.add_backends(&mut case, vec![C::zeroed()], move |converter, buffers, scales| {
            let (src, codes) =
                (buffers.src.first::<Bf16>(values), buffers.dst.first::<Q>(values / self.1));
            converter.quantize(src, self.blocks(values), codes, scales).unwrap();
        });
        case
    }
}

pub(super) fn all() -> impl Iterator<Item = Case> {
    let (fp8, mxfp4, nvfp4) = (Scheme([128, 128], 1), Scheme([1, 32], 2), Scheme([1, 16], 2));
    [1 << 16, HUGE / 2].into_iter().flat_map(move |values| {
        [
            fp8.dequantize::<F8E4M3, f32>("blocks, 128 × 128 FP8 to bf16", values),
            mxfp4.dequantize::<F4x2, E8M0>("blocks, MXFP4 to bf16", values),
            nvfp4.dequantize::<F4x2, f32>("blocks, NVFP4 to bf16", values),
            fp8.quantize::<F8E4M3, f32>("blocks, bf16 to 128 × 128 FP8", values),
            mxfp4.quantize::<F4x2, E8M0>("blocks, bf16 to MXFP4", values),
        ]
    })
}
