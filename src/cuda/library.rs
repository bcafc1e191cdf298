//! The driver's library, loaded at run time, and the calls that are made to it.
//!
//! The types are cudarc's, but not its functions. Those return an enum, which a newer driver's status does not fit,
//! and they take the toolkit's stub `libcuda.so` before the driver.

#![allow(non_snake_case, clippy::too_many_arguments)]

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::sync::{LazyLock, OnceLock};

use cudarc::driver::sys::{
    self, CUcontext, CUdevice, CUdevice_attribute, CUdeviceptr, CUevent, CUfunction, CUmodule, CUpointer_attribute,
    CUresult, CUstream, CUtensorMap, CUtensorMapDataType, CUtensorMapFloatOOBfill, CUtensorMapInterleave,
    CUtensorMapL2promotion, CUtensorMapSwizzle,
};
use libloading::Library;

/// The name under which every driver installs it.
pub const NAME: &str = "libcuda.so.1";

// SAFETY: loading the driver runs only its own initialisers, and it is never unloaded.
static LIBRARY: LazyLock<Option<Library>> = LazyLock::new(|| unsafe { Library::new(NAME) }.ok());

pub fn is_present() -> bool {
    LIBRARY.is_some()
}

/// What a call returns. Each driver may add values.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub struct Status(c_uint);

impl Status {
    pub const SUCCESS: Self = Self(CUresult::CUDA_SUCCESS as c_uint);
    pub const OUT_OF_MEMORY: Self = Self(CUresult::CUDA_ERROR_OUT_OF_MEMORY as c_uint);
    pub const STUB_LIBRARY: Self = Self(CUresult::CUDA_ERROR_STUB_LIBRARY as c_uint);
    pub const NO_DEVICE: Self = Self(CUresult::CUDA_ERROR_NO_DEVICE as c_uint);
    pub const UNSUPPORTED_PTX_VERSION: Self = Self(CUresult::CUDA_ERROR_UNSUPPORTED_PTX_VERSION as c_uint);
    /// Also stands for a call that the library lacks.
    pub const NOT_FOUND: Self = Self(CUresult::CUDA_ERROR_NOT_FOUND as c_uint);
    pub const NOT_READY: Self = Self(CUresult::CUDA_ERROR_NOT_READY as c_uint);
    pub const COMPAT_NOT_SUPPORTED: Self = Self(CUresult::CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE as c_uint);
    pub const SYSTEM_DRIVER_MISMATCH: Self = Self(CUresult::CUDA_ERROR_SYSTEM_DRIVER_MISMATCH as c_uint);
}

impl std::fmt::Display for Status {
    /// Its number, after the name that the driver has for it.
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        static CALL: OnceLock<Option<unsafe extern "C" fn(Status, *mut *const c_char) -> Status>> = OnceLock::new();
        let mut name = std::ptr::null();
        // SAFETY: that is the call's type. It takes any number, and writes null or the address of a static text.
        unsafe {
            if CALL
                .get_or_init(|| symbol(&LIBRARY, "cuGetErrorName"))
                .is_some_and(|call| call(*self, &mut name) == Self::SUCCESS)
                && !name.is_null()
            {
                write!(formatter, "{}, ", CStr::from_ptr(name).to_string_lossy())?;
            }
        }
        write!(formatter, "CUDA error {}", self.0)
    }
}

/// # Safety
///
/// `F` must be the type of the function with this name.
unsafe fn symbol<F: Copy>(library: &Option<Library>, name: &str) -> Option<F> {
    // SAFETY: the caller vouches for the type.
    unsafe { library.as_ref()?.get::<F>(name) }.ok().map(|symbol| *symbol)
}

macro_rules! calls {
    ($($name:ident($($argument:ident: $type:ty),*);)+) => {$(
        /// # Safety
        ///
        /// As CUDA's manual states for this call.
        #[cfg_attr(not(feature = "internals"), allow(dead_code))]
        pub unsafe fn $name($($argument: $type),*) -> Status {
            // This compiles only if the arguments are those that were generated from CUDA's header.
            const _: unsafe fn($($type),*) -> CUresult = |$($argument),*| {
                // SAFETY: it is never called.
                unsafe { sys::$name($($argument),*) }
            };
            static CALL: OnceLock<Option<unsafe extern "C" fn($($type),*) -> Status>> = OnceLock::new();
            // SAFETY: the type is checked above, and the caller vouches for the arguments.
            unsafe { CALL.get_or_init(|| symbol(&LIBRARY, stringify!($name))).map_or(Status::NOT_FOUND, |call| call($($argument),*)) }
        }
    )+};
}

calls! {
    cuInit(flags: c_uint);
    cuDriverGetVersion(version: *mut c_int);

    cuDeviceGet(device: *mut CUdevice, ordinal: c_int);
    cuDeviceGetAttribute(value: *mut c_int, attribute: CUdevice_attribute, device: CUdevice);
    cuDeviceGetName(name: *mut c_char, length: c_int, device: CUdevice);
    cuDevicePrimaryCtxGetState(device: CUdevice, flags: *mut c_uint, is_active: *mut c_int);
    cuDevicePrimaryCtxRetain(context: *mut CUcontext, device: CUdevice);
    cuDevicePrimaryCtxRelease_v2(device: CUdevice);

    cuCtxGetCurrent(context: *mut CUcontext);
    cuCtxGetDevice(device: *mut CUdevice);
    cuCtxGetId(context: CUcontext, id: *mut u64);
    cuCtxPushCurrent_v2(context: CUcontext);
    cuCtxPopCurrent_v2(context: *mut CUcontext);
    cuCtxSynchronize();

    cuStreamCreateWithPriority(stream: *mut CUstream, flags: c_uint, priority: c_int);
    cuStreamDestroy_v2(stream: CUstream);
    cuStreamWaitEvent(stream: CUstream, event: CUevent, flags: c_uint);
    cuStreamSynchronize(stream: CUstream);

    cuEventCreate(event: *mut CUevent, flags: c_uint);
    cuEventDestroy_v2(event: CUevent);
    cuEventRecord(event: CUevent, stream: CUstream);
    cuEventQuery(event: CUevent);

    cuMemAlloc_v2(address: *mut CUdeviceptr, bytes: usize);
    cuMemFree_v2(address: CUdeviceptr);
    cuMemHostAlloc(pointer: *mut *mut c_void, bytes: usize, flags: c_uint);
    cuMemFreeHost(pointer: *mut c_void);
    cuMemGetInfo_v2(free: *mut usize, total: *mut usize);
    cuMemcpyAsync(to: CUdeviceptr, from: CUdeviceptr, bytes: usize, stream: CUstream);
    cuMemcpy2DAsync_v2(rows: *const sys::CUDA_MEMCPY2D, stream: CUstream);
    cuMemsetD8Async(to: CUdeviceptr, value: u8, bytes: usize, stream: CUstream);
    cuPointerGetAttributes(
        count: c_uint, attributes: *mut CUpointer_attribute, values: *mut *mut c_void, address: CUdeviceptr
    );

    cuModuleLoadData(module: *mut CUmodule, image: *const c_void);
    cuModuleUnload(module: CUmodule);
    cuModuleGetFunction(function: *mut CUfunction, module: CUmodule, name: *const c_char);
    cuLaunchKernel(
        function: CUfunction, blocks_x: c_uint, blocks_y: c_uint, blocks_z: c_uint, threads_x: c_uint,
        threads_y: c_uint, threads_z: c_uint, shared_bytes: c_uint, stream: CUstream, arguments: *mut *mut c_void,
        extra: *mut *mut c_void
    );
    cuTensorMapEncodeTiled(
        map: *mut CUtensorMap, element: CUtensorMapDataType, rank: u32, address: *mut c_void, sizes: *const u64,
        strides: *const u64, box_sides: *const u32, steps: *const u32, interleave: CUtensorMapInterleave,
        swizzle: CUtensorMapSwizzle, promotion: CUtensorMapL2promotion, outside: CUtensorMapFloatOOBfill
    );
}

#[cfg(feature = "recording")]
pub use video::calls::*;

/// NVDEC's library, which comes with the driver. The types are moq-nvenc's, and its functions are left for the same reason.
#[cfg(feature = "recording")]
pub mod video {
    use super::*;

    pub const NAME: &str = "libnvcuvid.so.1";

    // SAFETY: as for the driver.
    static LIBRARY: LazyLock<Option<Library>> = LazyLock::new(|| unsafe { Library::new(NAME) }.ok());

    pub fn is_present() -> bool {
        LIBRARY.is_some()
    }

    pub mod calls {
        use moq_nvenc::sys::cuviddec::{
            CUVIDDECODECREATEINFO, CUVIDGETDECODESTATUS, CUVIDPICPARAMS, CUVIDPROCPARAMS, CUvideodecoder,
        };
        use moq_nvenc::sys::nvcuvid::{CUVIDPARSERPARAMS, CUVIDSOURCEDATAPACKET, CUvideoparser};

        use super::*;

        mod sys {
            pub use moq_nvenc::sys::cuviddec::{
                cuvidCreateDecoder, cuvidDecodePicture, cuvidDestroyDecoder, cuvidGetDecodeStatus,
                cuvidMapVideoFrame64, cuvidUnmapVideoFrame64,
            };
            pub use moq_nvenc::sys::nvcuvid::{cuvidCreateVideoParser, cuvidDestroyVideoParser, cuvidParseVideoData};
        }

        calls! {
            cuvidCreateVideoParser(parser: *mut CUvideoparser, parameters: *mut CUVIDPARSERPARAMS);
            cuvidParseVideoData(parser: CUvideoparser, packet: *mut CUVIDSOURCEDATAPACKET);
            cuvidDestroyVideoParser(parser: CUvideoparser);

            cuvidCreateDecoder(decoder: *mut CUvideodecoder, info: *mut CUVIDDECODECREATEINFO);
            cuvidDestroyDecoder(decoder: CUvideodecoder);
            cuvidDecodePicture(decoder: CUvideodecoder, picture: *mut CUVIDPICPARAMS);
            cuvidGetDecodeStatus(decoder: CUvideodecoder, index: c_int, status: *mut CUVIDGETDECODESTATUS);
            cuvidMapVideoFrame64(
                decoder: CUvideodecoder, index: c_int, address: *mut u64, pitch: *mut c_uint, parameters: *mut CUVIDPROCPARAMS
            );
            cuvidUnmapVideoFrame64(decoder: CUvideodecoder, address: u64);
        }
    }
}
