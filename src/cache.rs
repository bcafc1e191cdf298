//! Asking for memory before it is read. After the sleep between two frames, little of it is in a cache.

#![allow(unsafe_code)]

/// Starts to fetch a value, and does not wait for it. It is only a hint, and is given only on x86-64 and aarch64.
#[inline(always)]
pub fn prefetch<T>(value: &T) {
    const LINE_BYTES: usize = 64;
    let start = std::ptr::from_ref(value).cast::<i8>();
    // The value may start anywhere in its first line.
    for offset in (0..start.addr() % LINE_BYTES + size_of::<T>()).step_by(LINE_BYTES) {
        prefetch_line(start.wrapping_add(offset));
    }
}

#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn prefetch_line(address: *const i8) {
    // SAFETY: every x86-64 processor has SSE, and a prefetch of any address has no effect that a program can see.
    unsafe { std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(address) }
}

#[cfg(target_arch = "aarch64")]
#[inline(always)]
fn prefetch_line(address: *const i8) {
    // SAFETY: a prefetch of any address has no effect that a program can see.
    unsafe { std::arch::asm!("prfm pldl2keep, [{}]", in(reg) address, options(nostack, preserves_flags, readonly)) }
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
fn prefetch_line(_: *const i8) {}
