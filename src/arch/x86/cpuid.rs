//! Which CPU this is. Its features come from the standard library instead.

use super::intrinsics::{__cpuid_count, CpuidResult};
use crate::tuning::CpuModel;

const EXTENDED: u32 = 0x8000_0000;

fn ask(leaf: u32, subleaf: u32) -> CpuidResult {
    #[allow(unused_unsafe, reason = "later compilers take the instruction to be safe")]
    // SAFETY: every CPU with SSE2 has the instruction.
    unsafe {
        __cpuid_count(leaf, subleaf)
    }
}

pub(crate) fn cpu_model() -> CpuModel {
    // Neither allows the instruction.
    if cfg!(any(miri, target_env = "sgx")) {
        return CpuModel::default();
    }
    let (basic, signature) = (ask(0, 0), ask(1, 0).eax);
    let mut vendor = [0; 12];
    vendor.copy_from_slice([basic.ebx, basic.edx, basic.ecx].map(u32::to_le_bytes).as_flattened());
    let field = |from: u32, bits: u32| signature >> from & ((1 << bits) - 1);
    let family = field(8, 4) + if field(8, 4) == 15 { field(20, 8) } else { 0 };
    let mut cpu =
        CpuModel { vendor, family, model: field(16, 4) << 4 | field(4, 4), l2: None, l3: None };

    // Intel and AMD list their caches in one form, under different leaves. The other is empty.
    for (leaf, last_leaf) in [(4, basic.eax), (EXTENDED + 0x1D, ask(EXTENDED, 0).eax)] {
        let caches = (0..8).take_while(|_| leaf <= last_leaf).map(|index| ask(leaf, index));
        for CpuidResult { eax, ebx, ecx, .. } in caches.take_while(|cache| cache.eax & 0x1F != 0) {
            let (ways, partitions, line) = (ebx >> 22, ebx >> 12 & 0x3FF, ebx & 0xFFF);
            let counts =
                [ways, partitions, line, ecx].map(|count| count.saturating_add(1) as usize);
            let bytes = Some(counts.into_iter().fold(1, usize::saturating_mul));
            match eax >> 5 & 7 {
                2 => cpu.l2 = bytes,
                3 => cpu.l3 = bytes,
                _ => {}
            }
        }
    }
    cpu
}
