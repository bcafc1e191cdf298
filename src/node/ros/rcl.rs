//! Subscriptions in rcl contexts of their own, which r2r cannot make. All of the node's `unsafe` is here.
//!
//! Two conditions hold throughout. An rcl object is boxed before it is initialised, so it never moves. And it is
//! finalised once, before what it was made from: rcl accepts that of one that is still zero-initialised too.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString};
use std::marker::PhantomData;
use std::ptr::{null, null_mut};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use r2r::sensor_msgs::msg::Image;
use r2r::{NativeMsg, QosProfile, WrappedTypesupport};
use r2r_rcl::*;

/// A context with one node. DDS gives each context a thread that receives.
pub(super) struct Participant {
    node: Box<rcl_node_t>,
    context: Box<rcl_context_t>,
}

// SAFETY: rcl's objects belong to no thread. Its calls that change them take `&mut`.
unsafe impl Send for Participant {}

impl Participant {
    /// The process's arguments give the context its enclave. They neither rename the node nor remap its topics.
    pub fn new(name: &str, namespace: &str) -> Result<Arc<Mutex<Self>>> {
        let (name, namespace) = (CString::new(name)?, CString::new(namespace)?);
        let words = std::env::args().map(CString::new).collect::<Result<Vec<_>, _>>()?;
        let words = Vec::from_iter(words.iter().map(|word| word.as_ptr()));
        // SAFETY: each object is zero-initialised, as rcl asks, and rcl copies the strings and the options.
        unsafe {
            let (node, context) = (rcl_get_zero_initialized_node(), rcl_get_zero_initialized_context());
            let mut this = Self { node: Box::new(node), context: Box::new(context) };
            let mut options = rcl_get_zero_initialized_init_options();
            check(rcl_init_options_init(&mut options, rcutils_get_default_allocator()))?;
            let outcome = check(rcl_init(words.len() as i32, words.as_ptr(), &options, &mut *this.context));
            rcl_init_options_fini(&mut options);
            outcome?;
            let mut options = rcl_node_get_default_options();
            (options.use_global_arguments, options.enable_rosout) = (false, false);
            // Without the global arguments, rcl insists on some of the node's own.
            check(rcl_parse_arguments(0, null(), options.allocator, &mut options.arguments))?;
            let outcome =
                check(rcl_node_init(&mut *this.node, name.as_ptr(), namespace.as_ptr(), &mut *this.context, &options));
            rcl_node_options_fini(&mut options);
            outcome.map(|()| Arc::new(Mutex::new(this)))
        }
    }
}

impl Drop for Participant {
    fn drop(&mut self) {
        // SAFETY: each subscription holds its participant, so none is left.
        unsafe {
            rcl_node_fini(&mut *self.node);
            if rcl_context_is_valid(&*self.context) {
                rcl_shutdown(&mut *self.context);
            }
            rcl_context_fini(&mut *self.context);
        }
    }
}

/// A subscription that one thread waits for. It gives a [`Received`] image, or a message of any type as bytes.
pub(super) struct Subscription<M> {
    handle: Box<rcl_subscription_t>,
    wait_set: Box<rcl_wait_set_t>,
    participant: Arc<Mutex<Participant>>,
    message: PhantomData<M>,
}

// SAFETY: as for a participant, which is locked for the calls that change it.
unsafe impl<M> Send for Subscription<M> {}

impl<M> Subscription<M> {
    fn new(
        participant: &Arc<Mutex<Participant>>,
        kind: &'static rosidl_message_type_support_t,
        topic: &str,
        qos: QosProfile,
    ) -> Result<Self> {
        let topic = CString::new(topic)?;
        // SAFETY: both objects are zero-initialised, and rcl copies the name and the options.
        unsafe {
            let mut this = Self {
                handle: Box::new(rcl_get_zero_initialized_subscription()),
                wait_set: Box::new(rcl_get_zero_initialized_wait_set()),
                participant: participant.clone(),
                message: PhantomData,
            };
            let mut participant = participant.lock().unwrap_or_else(PoisonError::into_inner);
            let mut options = rcl_subscription_get_default_options();
            options.qos = qos.into();
            check(rcl_subscription_init(&mut *this.handle, &*participant.node, kind, topic.as_ptr(), &options))?;
            let allocator = rcutils_get_default_allocator();
            check(rcl_wait_set_init(&mut *this.wait_set, 1, 0, 0, 0, 0, 0, &mut *participant.context, allocator))?;
            Ok(this)
        }
    }

    /// Returns whether a message has come in that time.
    pub fn wait(&mut self, timeout: Duration) -> Result<bool> {
        // SAFETY: the wait set has room for one subscription, which is in no other.
        let status = unsafe {
            check(rcl_wait_set_clear(&mut *self.wait_set))?;
            check(rcl_wait_set_add_subscription(&mut *self.wait_set, &*self.handle, null_mut()))?;
            rcl_wait(&mut *self.wait_set, timeout.as_nanos() as i64)
        };
        if status == RCL_RET_TIMEOUT as rcl_ret_t { Ok(false) } else { check(status).map(|()| true) }
    }

    pub fn has_publisher(&self) -> Result<bool> {
        let mut count = 0;
        // SAFETY: it writes one number.
        check(unsafe { rcl_subscription_get_publisher_count(&*self.handle, &mut count) }).map(|()| count > 0)
    }
}

impl Subscription<Received> {
    pub fn of_images(participant: &Arc<Mutex<Participant>>, topic: &str, qos: QosProfile) -> Result<Self> {
        Self::new(participant, Image::get_ts(), topic, qos)
    }

    /// `None` if none waits, or if the middleware could not read it. Taking its bytes would copy them once more.
    pub fn take(&mut self) -> Option<Received> {
        let message = NativeMsg::<Image>::new();
        // SAFETY: the message is initialised, and of the subscription's type.
        let status = unsafe { rcl_take(&*self.handle, message.msg.cast(), null_mut(), null_mut()) };
        was_taken(status).then_some(Received(message))
    }
}

impl Subscription<Vec<u8>> {
    /// The type's library is loaded now, so the build does not need its package.
    pub fn of_type(participant: &Arc<Mutex<Participant>>, kind: &str, topic: &str, qos: QosProfile) -> Result<Self> {
        Self::new(participant, type_support(kind)?, topic, qos)
    }

    /// The message in CDR. `None` if none waits.
    pub fn take(&mut self) -> Option<Vec<u8>> {
        // SAFETY: the array is empty and has an allocator, with which the middleware resizes it. If it has taken a
        // message, `buffer_length` bytes of it are initialised.
        unsafe {
            let mut array = rcutils_get_zero_initialized_uint8_array();
            array.allocator = rcutils_get_default_allocator();
            let status = rcl_take_serialized_message(&*self.handle, &mut array, null_mut(), null_mut());
            let bytes = was_taken(status).then(|| slice(array.buffer, array.buffer_length).to_vec());
            rcutils_uint8_array_fini(&mut array);
            bytes
        }
    }
}

impl<M> Drop for Subscription<M> {
    fn drop(&mut self) {
        let mut participant = self.participant.lock().unwrap_or_else(PoisonError::into_inner);
        // SAFETY: no call on either is under way, and the node is the one that made the subscription.
        unsafe {
            rcl_wait_set_fini(&mut *self.wait_set);
            rcl_subscription_fini(&mut *self.handle, &mut *participant.node);
        }
    }
}

/// An image, with its bytes where the middleware left them.
pub(super) struct Received(NativeMsg<Image>);

// SAFETY: a message that is not on loan is plain heap memory with one owner, which any thread may read and free.
unsafe impl Send for Received {}

impl Received {
    pub fn message(&self) -> &NativeMsg<Image> {
        &self.0
    }
}

impl AsRef<[u8]> for Received {
    fn as_ref(&self) -> &[u8] {
        // SAFETY: a rosidl sequence has `size` initialised bytes. The message owns them until it is dropped, and nothing
        // writes to a message that has been taken.
        unsafe { slice(self.0.data.data, self.0.data.size) }
    }
}

/// Makes glibc reuse freed image buffers. By default it maps and unmaps each one, and faults in every page anew.
pub(super) fn keep_image_buffers() {
    #[cfg(target_env = "gnu")]
    for (option, bytes) in [(libc::M_MMAP_THRESHOLD, 32 << 20), (libc::M_TRIM_THRESHOLD, 128 << 20)] {
        // SAFETY: `mallopt` takes two integers, and is called before any other thread exists.
        unsafe { libc::mallopt(option, bytes) };
    }
}

/// Of a type such as `foxglove_msgs/CompressedVideo`.
fn type_support(kind: &str) -> Result<&'static rosidl_message_type_support_t> {
    let (package, name) = kind.split_once('/').with_context(|| format!("{kind} names no package"))?;
    let function = format!("rosidl_typesupport_c__get_message_type_support_handle__{package}__msg__{name}");
    // SAFETY: rosidl generates a library of this name, whose function of that name returns a pointer to a static. The
    // library is never unloaded.
    let found = unsafe {
        libloading::Library::new(format!("lib{package}__rosidl_typesupport_c.so")).and_then(|library| {
            let library = Box::leak(Box::new(library));
            Ok(library.get::<extern "C" fn() -> *const rosidl_message_type_support_t>(function.as_str())?().as_ref())
        })
    };
    let missing = || {
        format!(
            "{kind} is not installed: run `sudo apt install ros-{}-{}`, or source the workspace that has it",
            r2r::ROS_DISTRO,
            package.replace('_', "-")
        )
    };
    found.with_context(missing)?.with_context(missing)
}

/// # Safety
///
/// Unless `data` is null, it must point to `length` bytes that stay as they are for the lifetime.
unsafe fn slice<'a>(data: *const u8, length: usize) -> &'a [u8] {
    // SAFETY: the caller has promised it.
    if data.is_null() { &[] } else { unsafe { std::slice::from_raw_parts(data, length) } }
}

fn was_taken(status: rcl_ret_t) -> bool {
    status != RCL_RET_SUBSCRIPTION_TAKE_FAILED as rcl_ret_t && check(status).is_ok()
}

fn check(status: rcl_ret_t) -> Result<()> {
    if status == RCL_RET_OK as rcl_ret_t {
        return Ok(());
    }
    // SAFETY: the error is this thread's own, and its text ends with a NUL.
    let text = unsafe {
        let error = rcutils_get_error_string();
        rcutils_reset_error();
        CStr::from_ptr(error.str_.as_ptr()).to_string_lossy().into_owned()
    };
    bail!(text)
}
