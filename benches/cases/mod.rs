//! What is timed: operation × size × data, each with lanecast's backends, its peers and memcpy.
//!
//! The operations are those of `lanecast bench`, and some other ways to call them.

mod calls;
mod data;
mod peers;
mod rows;
mod short;

use std::hint::black_box;
use std::rc::Rc;

use bytemuck::Pod;
use lanecast::cli::{Buffer, Family, Trial, Workload, workloads};
use lanecast::{Backend, Dtype, Float};

pub(crate) use data::Buffers;
use data::{Data, first};

const L1: usize = 2048;
const L2: usize = 32_768;
/// Bytes on the wider side of the largest size.
const HUGE: usize = 512 << 20;

/// Repeats one call a given number of times.
type Repeat = Box<dyn Fn(&mut Buffers, u64)>;

pub(crate) struct Contender {
    pub(crate) name: String,
    /// Read plus written by one call.
    pub(crate) bytes: usize,
    pub(crate) repeat: Repeat,
}

/// Contenders that run on the same buffers.
pub(crate) struct Case {
    operation: String,
    values: usize,
    pub(crate) contenders: Vec<Contender>,
    data: Data,
    /// The bytes of the source, and of the destination.
    lens: [usize; 2],
    pattern: Box<dyn Fn() -> Vec<u8>>,
}

impl Case {
    fn new<S, D>(
        operation: &str,
        values: usize,
        data: Data,
        pattern: impl Fn() -> Vec<u8> + 'static,
    ) -> Self {
        Self::of_lens(
            operation,
            (values, data),
            [values * size_of::<S>(), values * size_of::<D>()],
            Box::new(pattern),
        )
    }

    fn of_lens(
        operation: &str,
        (values, data): (usize, Data),
        lens: [usize; 2],
        pattern: Box<dyn Fn() -> Vec<u8>>,
    ) -> Self {
        let mut case = Self {
            operation: operation.into(),
            values,
            contenders: Vec::new(),
            data,
            lens,
            pattern,
        };
        case.add_sized("memcpy", (lens[0] + lens[1]) / 2, |src: &mut [u8], dst| {
            dst.copy_from_slice(src)
        });
        case
    }

    /// With the default call, each backend, and the peers.
    fn of(workload: &Workload, (values, data): (usize, Data)) -> Self {
        let (Trial { values, lens, pattern, repeat }, family) =
            (workload.with_values(values).unwrap(), workload.family);
        let pattern = Box::new(move || {
            if let Family::Pair(pair) = family { data.pattern(pair) } else { pattern().unwrap() }
        });
        let (mut case, repeat) =
            (Self::of_lens(&workload.name, (values, data), lens, pattern), Rc::new(repeat));
        // On blocks the scalar backend would take minutes.
        let backends =
            Backend::available().skip(matches!(family, Family::Blocks | Family::Search).into());
        for backend in [None].into_iter().chain(backends.map(Some)) {
            let (name, repeat) =
                (backend.map_or("lanecast", Backend::name).into(), Rc::clone(&repeat));
            let repeat = Box::new(move |Buffers { src, dst }: &mut Buffers, times| {
                repeat(backend, first(src, lens[0]), first(dst, lens[1]), times).unwrap()
            });
            case.contenders.push(Contender { name, bytes: lens[0] + lens[1], repeat });
        }
        peers::add(&mut case);
        case
    }

    pub(crate) fn id(&self, separator: &str) -> String {
        [&*self.operation, &self.values.to_string(), self.data.name()].join(separator)
    }

    pub(crate) fn buffers(&self) -> Buffers {
        let ([source, target], len) =
            (self.lens.map(|len| len / self.values), self.lens[0].max(self.lens[1]));
        let skews = match self.data {
            Data::Misaligned => [source, 3 * target],
            Data::Malloc => [16, 48],
            _ => [0, 0],
        };
        // Half a page apart, so that loads do not wait on stores to the same page offset.
        let dst = Buffer::new(&[1; 4096], len, 2048 + skews[1]);
        Buffers { src: Buffer::new(&(self.pattern)(), len, skews[0]), dst }
    }

    fn add<S: Pod, D: Pod>(&mut self, name: &str, call: impl Fn(&mut [S], &mut [D]) + 'static) {
        self.add_sized(name, self.values, call);
    }

    fn add_sized<S: Pod, D: Pod>(
        &mut self,
        name: &str,
        count: usize,
        call: impl Fn(&mut [S], &mut [D]) + 'static,
    ) {
        let repeat = Box::new(move |buffers: &mut Buffers, times: u64| {
            let (src, dst) = (first(&mut buffers.src, count), first(&mut buffers.dst, count));
            for _ in 0..times {
                call(black_box(&mut *src), black_box(&mut *dst));
            }
        });
        let bytes = count * (size_of::<S>() + size_of::<D>());
        self.contenders.push(Contender { name: name.to_owned(), bytes, repeat });
    }
}

fn weights_of<T: Float>() -> Vec<u8> {
    lanecast::cli::weights(Dtype::of::<T>()).unwrap()
}

fn weights() -> Vec<u8> {
    weights_of::<f32>()
}

/// The sizes and the data that an operation is timed on.
fn variants(Workload { name, family, .. }: &Workload) -> Vec<(usize, Data)> {
    let every_size = |widest: usize| {
        Vec::from_iter(
            [16, 128].into_iter().chain((8..=(HUGE / widest).ilog2()).map(|power| 1 << power)),
        )
    };
    let (odd_data, cached) = ([Data::Misaligned, Data::Nans, Data::Subnormals], 1 << 16);
    let (sizes, odd_data) = match *family {
        Family::Pair(pair) => match pair.map(Dtype::size) {
            [2, 4] | [4, 2] => (every_size(4), &odd_data[..]),
            [from, to] => (vec![L1, L2, HUGE / from.max(to)], &odd_data[..]),
        },
        Family::Swap(width) => (every_size(width), &odd_data[..1]),
        Family::Fields => (vec![L2 / 4], &[][..]),
        Family::Samples => (vec![L1, L2, HUGE / 4], &[][..]),
        Family::Transposed => (vec![256 * 128, 4096 * 4096, 5003 * 4099], &[][..]),
        // The others wait for memory as these do.
        Family::Blocks
            if name.ends_with(" to bf16") && !name.contains("rows")
                || name.contains(", bf16 to") && !name.contains("INT8 ") =>
        {
            (vec![cached, HUGE / 2], &[][..])
        }
        Family::Blocks | Family::Search => (vec![cached], &[][..]),
    };
    sizes
        .into_iter()
        .map(|values| (values, Data::Weights))
        .chain(odd_data.iter().map(|&data| (L1, data)))
        .collect()
}

pub(crate) fn all() -> Vec<Case> {
    let shared = workloads().flat_map(|workload| {
        variants(&workload).into_iter().map(move |variant| Case::of(&workload, variant))
    });
    shared.chain(calls::all()).chain(rows::all()).chain(short::all()).collect()
}
