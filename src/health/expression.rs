//! CEL expressions that tenants write: limited in length, depth and cost.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use cel::common::types::{CelBool, LIST_TYPE};
use cel::common::value::{CowVal, Val};
use cel::{Context, DeclarationError, Env, ExecutionError, IdedExpr, extensions};
use serde_json::Value;

use super::meter;

const LENGTH_LIMIT: usize = 4096;
const NESTING_LIMIT: u16 = 32;
/// The parser and the interpreter recurse with large frames. Untouched pages cost nothing.
const STACK_SIZE: usize = 64 << 20;

/// CEL's standard library and the extensions that Flux enables.
static ENVIRONMENT: LazyLock<Option<Arc<Env>>> = LazyLock::new(|| {
    let mut environment = Env::stdlib();
    for extension in [extensions::strings, extensions::encoders, sets, meter::extension] {
        environment.add_extension(extension).ok()?;
    }
    Some(Arc::new(environment))
});

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("it is longer than {LENGTH_LIMIT} bytes")]
    TooLong,
    #[error("it is not valid CEL: {0}")]
    Syntax(String),
    #[error("it takes too many steps")]
    TooCostly,
    #[error("its result is not a boolean")]
    NotBoolean,
    #[error("its result is not a string")]
    NotText,
    #[error("{0}")]
    Evaluation(String),
    #[error("the CEL interpreter cannot handle it")]
    Interpreter,
}

pub struct Expression(IdedExpr);

impl Expression {
    pub fn compile(text: &str) -> Result<Self, Error> {
        if text.len() > LENGTH_LIMIT {
            return Err(Error::TooLong);
        }
        isolated(|environment| {
            let parser = environment.parser().max_recursion_depth(NESTING_LIMIT);
            let mut tree = parser.error_recovery_limit(1).parse(text).map_err(|errors| {
                let first = errors.errors.first();
                let place = first.map(|it| format!("{}:{}: {}", it.pos.0, it.pos.1, it.msg));
                Error::Syntax(place.unwrap_or_default())
            })?;
            meter::instrument(&mut tree);
            Ok(Self(tree))
        })
    }

    /// Each field of `variables` is a variable.
    pub fn holds(&self, variables: &Value) -> Result<bool, Error> {
        self.evaluate(variables)?.as_bool().ok_or(Error::NotBoolean)
    }

    pub fn text(&self, variables: &Value) -> Result<String, Error> {
        self.evaluate(variables)?.as_str().map(String::from).ok_or(Error::NotText)
    }

    /// Null for a result that is neither a boolean nor a string.
    fn evaluate(&self, variables: &Value) -> Result<Value, Error> {
        isolated(|environment| {
            let mut context = Context::with_env(environment);
            for (name, value) in variables.as_object().into_iter().flatten() {
                context.add_variable_from_value(name, convert(value));
            }
            match meter::within_budget(|| context.resolve(&self.0)).ok_or(Error::TooCostly)? {
                Ok(cel::Value::Bool(holds)) => Ok(holds.into()),
                Ok(cel::Value::String(text)) => Ok(text.as_str().into()),
                Ok(_) => Ok(Value::Null),
                Err(error) => Err(Error::Evaluation(error.to_string().chars().take(200).collect())),
            }
        })
    }
}

/// Runs `work` on a thread with a stack that suffices, and whose panic ends nothing else.
fn isolated<T: Send>(work: impl FnOnce(Arc<Env>) -> Result<T, Error> + Send) -> Result<T, Error> {
    let environment = ENVIRONMENT.clone().ok_or(Error::Interpreter)?;
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(STACK_SIZE);
        let running = thread.spawn_scoped(scope, || work(environment));
        running.ok().and_then(|running| running.join().ok()).unwrap_or(Err(Error::Interpreter))
    })
}

/// The crate's own conversion makes integers unsigned, and then `spec.replicas - 1` has no meaning.
fn convert(value: &Value) -> cel::Value {
    match value {
        Value::Null => cel::Value::Null,
        Value::Bool(value) => (*value).into(),
        Value::Number(number) => match number.as_i64() {
            Some(integer) => integer.into(),
            None => number.as_f64().unwrap_or_default().into(),
        },
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => items.iter().map(convert).collect::<Vec<_>>().into(),
        Value::Object(fields) => {
            let fields = fields.iter().map(|(key, value)| (key.clone(), convert(value)));
            fields.collect::<HashMap<_, _>>().into()
        }
    }
}

fn sets(environment: &mut Env) -> Result<(), DeclarationError> {
    let mut add = |name, function: cel::common::functions::Function| {
        environment.add_overload(name, name, vec![LIST_TYPE, LIST_TYPE], function)
    };
    add("sets.contains", |lists| compare(&lists, |a, b| b.iter().all(|it| a.contains(it))))?;
    add("sets.intersects", |lists| compare(&lists, |a, b| b.iter().any(|it| a.contains(it))))?;
    add("sets.equivalent", |lists| {
        compare(&lists, |a, b| {
            b.iter().all(|it| a.contains(it)) && a.iter().all(|it| b.contains(it))
        })
    })
}

fn compare<'b, 'v>(
    lists: &[CowVal<'b, 'v>],
    test: fn(&[cel::Value], &[cel::Value]) -> bool,
) -> Result<CowVal<'b, 'v>, ExecutionError> {
    let lists = lists.iter().map(|list| cel::Value::try_from(list.as_ref() as &dyn Val));
    match lists.collect::<Result<Vec<_>, _>>()?.as_slice() {
        [cel::Value::List(a), cel::Value::List(b)] => Ok(CowVal::owned(CelBool::from(test(a, b)))),
        _ => Err(ExecutionError::MissingArgumentOrTarget),
    }
}
