//! NVDEC, the GPU's video decoder: a packet in, and its picture's first plane out, on a pooled surface.
//!
//! The driver's parser calls back while it reads a packet. The picture is taken from the callback that decodes it, as
//! the one that displays it may come frames later.

use std::ffi::{c_int, c_ulong, c_void};
use std::ptr::null_mut;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub use moq_nvenc::sys::cuviddec::cudaVideoCodec as VideoCodec;
use moq_nvenc::sys::cuviddec::{
    CUVIDDECODECREATEINFO, CUVIDGETDECODESTATUS, CUVIDPICPARAMS, CUVIDPROCPARAMS, CUvideodecoder,
    cudaVideoChromaFormat, cudaVideoCreateFlags, cudaVideoDeinterlaceMode, cudaVideoSurfaceFormat, cuvidDecodeStatus,
};
use moq_nvenc::sys::nvcuvid::{
    CUVIDEOFORMAT, CUVIDPARSERPARAMS, CUVIDSOURCEDATAPACKET, CUvideopacketflags, CUvideoparser,
};

use super::context::Context;
use super::driver::{Owned, after_all_work, call};
use super::fault::Fault;
use super::library::{self, Status};
use super::surface::{Surface, SurfacePool};

/// One picture is mapped at a time, and copied on the stream that fills the next.
const OUTPUT_SURFACES: c_ulong = 1;

/// Why a packet gave no picture.
pub enum NvdecError {
    /// It is not well-formed.
    Damaged,
    /// This GPU has no decoder for the stream, or no room for one.
    Unsupported(Fault),
    Fault(Fault),
}

/// The decoder of one stream, of 8-bit 4:2:0 pictures in the order of their display.
pub struct Nvdec {
    /// First, so that its copies have ended before the decoder goes.
    pool: SurfacePool,
    parser: Option<Owned<CUvideoparser>>,
    /// The parser has its address.
    session: Arc<Mutex<Session>>,
}

/// What the callbacks work on.
struct Session {
    context: Context,
    /// It outlasts a restart with the same layout, as it takes 40 ms to create.
    decoder: Option<(Owned<CUvideodecoder>, Layout)>,
    /// The corner and the size of the part that is shown.
    shown: [[usize; 2]; 2],
    /// What the last packet gave: the index of its picture.
    decoded: Result<c_int, NvdecError>,
}

#[derive(Clone, Copy, PartialEq)]
struct Layout {
    codec: VideoCodec,
    coded_size: [u32; 2],
    surfaces: u8,
}

impl Nvdec {
    pub fn new(pool: SurfacePool) -> Result<Self, Fault> {
        if !library::video::is_present() {
            return Err(Fault::no_video());
        }
        let context = pool.stream().context().clone();
        let session = Session { context, decoder: None, shown: [[0; 2]; 2], decoded: Err(NvdecError::Damaged) };
        Ok(Self { pool, parser: None, session: Arc::new(Mutex::new(session)) })
    }

    pub fn pool(&self) -> &SurfacePool {
        &self.pool
    }

    /// Forgets all pictures. The next packet must be a keyframe.
    pub fn restart(&mut self, codec: VideoCodec) -> Result<(), Fault> {
        let mut parameters = CUVIDPARSERPARAMS {
            CodecType: codec,
            // The answer to the first callback takes its place.
            ulMaxNumDecodeSurfaces: 1,
            ulMaxDisplayDelay: 0,
            pUserData: Arc::as_ptr(&self.session).cast_mut().cast(),
            pfnSequenceCallback: Some(on_sequence),
            pfnDecodePicture: Some(on_picture),
            ..Default::default()
        };
        // SAFETY: it writes one handle. The session outlives the parser's last packet.
        let create = |raw: &mut _| unsafe { call!(cuvidCreateVideoParser(raw, &mut parameters)) };
        self.parser =
            Some(Owned::new(self.pool.stream().context(), null_mut(), create, library::cuvidDestroyVideoParser)?);
        Ok(())
    }

    /// Decodes a packet that holds one whole picture. It blocks while the engine works, but not for the copy.
    pub fn decode(&mut self, packet: &[u8]) -> Result<Surface, NvdecError> {
        let context = self.pool.stream().context().clone();
        match context.enter(|| Ok(self.parse(packet).and_then(|index| self.take(index)))).map_err(NvdecError::Fault)? {
            // A call fails alike on a damaged packet and in a dead context.
            Err(NvdecError::Damaged) => {
                Err(self.pool.stream().drain().map_or_else(NvdecError::Fault, |()| NvdecError::Damaged))
            }
            decoded => decoded,
        }
    }

    fn parse(&mut self, packet: &[u8]) -> Result<c_int, NvdecError> {
        let parser = self.parser.as_ref().ok_or(NvdecError::Damaged)?;
        let mut packet = CUVIDSOURCEDATAPACKET {
            // Without it a picture ends only when the next begins.
            flags: CUvideopacketflags::CUVID_PKT_ENDOFPICTURE as c_ulong,
            payload_size: packet.len() as c_ulong,
            payload: packet.as_ptr(),
            timestamp: 0,
        };
        // SAFETY: the bytes are read only during the call, and the session is not locked, so the callbacks can.
        let status = unsafe { library::cuvidParseVideoData(parser.raw, &mut packet) };
        let index = std::mem::replace(&mut lock(&self.session).decoded, Err(NvdecError::Damaged))?;
        succeeds(status).map(|()| index)
    }

    fn take(&mut self, index: c_int) -> Result<Surface, NvdecError> {
        let session = lock(&self.session);
        let (decoder, _) = session.decoder.as_ref().ok_or(NvdecError::Damaged)?;
        let ([[left, top], size], stream) = (session.shown, self.pool.stream().raw());
        let mut parameters =
            CUVIDPROCPARAMS { progressive_frame: 1, output_stream: stream.cast(), ..Default::default() };
        let (mut address, mut pitch) = (0, 0);
        // SAFETY: the picture is this decoder's, and the calls write only to locals. What is shown lies within the
        // mapped plane. That is written on the pool's stream, so the copy comes after this picture and before the next.
        unsafe {
            succeeds(library::cuvidMapVideoFrame64(decoder.raw, index, &mut address, &mut pitch, &mut parameters))?;
            let surface = self.pool.copy_of(address + (top * pitch as usize + left) as u64, pitch as usize, size);
            succeeds(library::cuvidUnmapVideoFrame64(decoder.raw, address))?;
            let surface = surface.map_err(NvdecError::Fault)?;
            if has_errors(decoder.raw, index) { Err(NvdecError::Damaged) } else { Ok(surface) }
        }
    }
}

fn lock(session: &Mutex<Session>) -> MutexGuard<'_, Session> {
    session.lock().unwrap_or_else(PoisonError::into_inner)
}

fn succeeds(status: Status) -> Result<(), NvdecError> {
    if status == Status::SUCCESS { Ok(()) } else { Err(NvdecError::Damaged) }
}

/// Whether the engine found errors in a picture, which it has then painted over.
///
/// # Safety
///
/// The decoder must be alive, and have decoded a picture with this index.
unsafe fn has_errors(decoder: CUvideodecoder, index: c_int) -> bool {
    let mut report = std::mem::MaybeUninit::<CUVIDGETDECODESTATUS>::zeroed();
    // SAFETY: the report begins with its status, which is read as a number as a newer driver may have more of them.
    let status = unsafe {
        library::cuvidGetDecodeStatus(decoder, index, report.as_mut_ptr());
        report.as_ptr().cast::<u32>().read()
    };
    [cuvidDecodeStatus::cuvidDecodeStatus_Error, cuvidDecodeStatus::cuvidDecodeStatus_Error_Concealed]
        .into_iter()
        .any(|error| status == error as u32)
}

impl Session {
    /// Returns how many pictures the parser may keep.
    fn begin_sequence(&mut self, format: &CUVIDEOFORMAT) -> Result<c_int, NvdecError> {
        let (area, coded_size) = (&format.display_area, [format.coded_width, format.coded_height]);
        let within = |from: c_int, to: c_int, side: u32| (0..to).contains(&from) && to.unsigned_abs() <= side;
        if !within(area.left, area.right, coded_size[0]) || !within(area.top, area.bottom, coded_size[1]) {
            return Err(NvdecError::Damaged);
        }
        self.shown = [[area.left, area.top], [area.right - area.left, area.bottom - area.top]]
            .map(|pair| pair.map(|number| number as usize));
        let layout = Layout { codec: format.codec, coded_size, surfaces: format.min_num_decode_surfaces };
        if self.decoder.as_ref().is_none_or(|(_, known)| *known != layout) {
            self.decoder = None;
            self.decoder = Some((self.create_decoder(layout).map_err(NvdecError::Unsupported)?, layout));
        }
        Ok(layout.surfaces.into())
    }

    /// It neither crops nor scales, so its output is the coded picture, bit for bit.
    fn create_decoder(&self, Layout { codec, coded_size, surfaces }: Layout) -> Result<Owned<CUvideodecoder>, Fault> {
        unsafe fn destroy(decoder: CUvideodecoder) -> Status {
            // SAFETY: the decoder came from cuvidCreateDecoder.
            after_all_work(|| unsafe { library::cuvidDestroyDecoder(decoder) })
        }
        let [width, height] = coded_size.map(c_ulong::from);
        let mut info = CUVIDDECODECREATEINFO {
            CodecType: codec,
            ChromaFormat: cudaVideoChromaFormat::cudaVideoChromaFormat_420,
            OutputFormat: cudaVideoSurfaceFormat::cudaVideoSurfaceFormat_NV12,
            DeinterlaceMode: cudaVideoDeinterlaceMode::cudaVideoDeinterlaceMode_Weave,
            ulCreationFlags: cudaVideoCreateFlags::cudaVideoCreate_PreferCUVID as c_ulong,
            ulWidth: width,
            ulHeight: height,
            ulMaxWidth: width,
            ulMaxHeight: height,
            ulTargetWidth: width,
            ulTargetHeight: height,
            ulNumDecodeSurfaces: surfaces.into(),
            ulNumOutputSurfaces: OUTPUT_SURFACES,
            ..Default::default()
        };
        // SAFETY: it writes one handle.
        Owned::new(&self.context, null_mut(), |raw| unsafe { call!(cuvidCreateDecoder(raw, &mut info)) }, destroy)
    }
}

/// The parser's call at the start of a stream. Zero stops it.
unsafe extern "C" fn on_sequence(session: *mut c_void, format: *mut CUVIDEOFORMAT) -> c_int {
    // SAFETY: the parser passes the session's address, and a format that lasts for this call.
    let (mut session, format) = unsafe { (lock(&*session.cast()), &*format) };
    session.begin_sequence(format).unwrap_or_else(|error| {
        (session.decoder, session.decoded) = (None, Err(error));
        0
    })
}

/// The parser's call for each picture. Zero stops it.
unsafe extern "C" fn on_picture(session: *mut c_void, picture: *mut CUVIDPICPARAMS) -> c_int {
    // SAFETY: as in `on_sequence`. The picture is of the sequence that the decoder was made for.
    unsafe {
        let mut session = lock(&*session.cast());
        let Some((decoder, _)) = &session.decoder else { return 0 };
        session.decoded = succeeds(library::cuvidDecodePicture(decoder.raw, picture)).map(|()| (*picture).CurrPicIdx);
        session.decoded.is_ok().into()
    }
}
