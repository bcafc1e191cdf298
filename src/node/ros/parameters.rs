//! The parameter services, which show the values in force and change none.

use std::sync::{Arc, Mutex};

use r2r::indexmap::IndexMap;
use r2r::{Error, Parameter, ParameterValue, RosParams};

use crate::pipeline::params::Params;
use crate::pipeline::params::table::DEFINITIONS;
use crate::pipeline::params::value::Value;

/// Creates the services, and subscribes to `/clock` if `use_sim_time` is set. The future answers the requests.
pub(super) fn serve(ros: &mut r2r::Node, params: &Params) -> r2r::Result<impl Future<Output = ()> + Send + use<>> {
    let (services, _changes) = ros.make_derived_parameter_handler(Arc::new(Mutex::new(ReadOnly(params.clone()))))?;
    Ok(services)
}

struct ReadOnly(Params);

impl RosParams for ReadOnly {
    /// Replaces what r2r has read from the arguments.
    fn register_parameters(
        &mut self,
        _: &str,
        _: Option<Parameter>,
        all: &mut IndexMap<String, Parameter>,
    ) -> r2r::Result<()> {
        all.clear();
        for definition in DEFINITIONS {
            let value = self.get_parameter(definition.name)?;
            all.insert(definition.name.into(), Parameter { value, description: definition.meaning });
        }
        Ok(())
    }

    fn get_parameter(&mut self, name: &str) -> r2r::Result<ParameterValue> {
        let definition = DEFINITIONS.iter().find(|definition| definition.name == name);
        let definition = definition.ok_or_else(|| Error::InvalidParameterName { name: name.into() })?;
        Ok(match (definition.get)(&self.0) {
            Value::Bool(value) => ParameterValue::Bool(value),
            Value::Int(value) => ParameterValue::Integer(value),
            Value::Double(value) => ParameterValue::Double(value),
            Value::String(value) => ParameterValue::String(value),
            // An empty list does not show its type.
            _ if name == "camera_optical_frames" => ParameterValue::StringArray(self.0.camera_optical_frames.clone()),
            _ if name == "readout_time_ms" => ParameterValue::DoubleArray(self.0.readout_time_ms.clone()),
            _ if name == "stereo_pairs" => {
                ParameterValue::IntegerArray(self.0.stereo_pairs.iter().map(|&camera| camera as i64).collect())
            }
            _ => ParameterValue::NotSet,
        })
    }

    fn set_parameter(&mut self, name: &str, value: &ParameterValue) -> r2r::Result<()> {
        self.check_parameter(name, value)
    }

    fn check_parameter(&self, name: &str, _: &ParameterValue) -> r2r::Result<()> {
        let msg = "rigodom reads its parameters at start, so restart it with the new value".into();
        Err(Error::ParameterValueConv { name: name.into(), msg })
    }
}
