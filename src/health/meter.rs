//! A limit on the time and memory of a CEL evaluation, for which the interpreter has none.
//!
//! Each node of an expression is wrapped in a call that passes its value on and charges for its
//! size. Most operations take no more than their operands' size, so that bounds them. The rest pay
//! for the product of their operands before they run.

use std::cell::Cell;

use cel::common::ast::{CallExpr, ComprehensionExpr, EntryExpr, Expr, ListExpr, LiteralValue};
use cel::common::types::{CelBytes, CelInt, CelList, CelMap, CelOptional, CelString, DYN_TYPE};
use cel::common::value::{CowVal, Val};
use cel::{DeclarationError, Env, ExecutionError, IdedExpr};

/// In bytes handled, roughly.
const BUDGET: usize = 16 << 20;
const PER_VALUE: usize = 64;
/// Compiling a regular expression can take far more than its length.
const PER_QUADRATIC_CALL: usize = BUDGET / 128;

// No expression can spell a name that begins with `@`.
const CHARGE: &str = "@charge";
const CHARGE_PRODUCT: &str = "@chargeProduct";
const OPERANDS: &str = "@operands";

const QUADRATIC: [&str; 6] = ["format", "indexOf", "join", "lastIndexOf", "matches", "replace"];

thread_local! {
    /// `None` once it is overdrawn.
    static LEFT: Cell<Option<usize>> = const { Cell::new(None) };
}

/// `None` if the budget ran out, even where the expression swallowed that error.
pub fn within_budget<T>(evaluate: impl FnOnce() -> T) -> Option<T> {
    LEFT.set(Some(BUDGET));
    let result = evaluate();
    LEFT.get().map(|_| result)
}

pub fn extension(environment: &mut Env) -> Result<(), DeclarationError> {
    environment.add_overload(CHARGE, CHARGE, vec![DYN_TYPE], |values| charge(values, size))?;
    environment.add_overload(CHARGE_PRODUCT, CHARGE_PRODUCT, vec![DYN_TYPE], |values| {
        charge(values, |operands| {
            let list = operands.downcast_ref::<CelList>();
            let mut sizes = list.iter().flat_map(|list| list.inner()).map(|it| size(&**it));
            let (first, rest) = (sizes.next().unwrap_or_default(), sizes.sum::<usize>());
            (first.saturating_mul(rest) / 16).max(PER_QUADRATIC_CALL)
        })
    })
}

fn charge<'b, 'v>(
    mut values: Vec<CowVal<'b, 'v>>,
    price: fn(&dyn Val) -> usize,
) -> Result<CowVal<'b, 'v>, ExecutionError> {
    let value = values.pop().ok_or(ExecutionError::MissingArgumentOrTarget)?;
    LEFT.set(LEFT.get().and_then(|left| left.checked_sub(price(value.as_ref()))));
    LEFT.get().map(|_| value).ok_or(ExecutionError::MissingArgumentOrTarget)
}

fn size(value: &dyn Val) -> usize {
    let content = if let Some(text) = value.downcast_ref::<CelString>() {
        text.inner().len()
    } else if let Some(bytes) = value.downcast_ref::<CelBytes>() {
        bytes.inner().len()
    } else if let Some(list) = value.downcast_ref::<CelList>() {
        list.inner().iter().map(|item| size(&**item)).sum()
    } else if let Some(map) = value.downcast_ref::<CelMap>() {
        map.inner().iter().map(|(key, item)| size(key.inner()) + size(&**item)).sum()
    } else {
        value.downcast_ref::<CelOptional>().and_then(CelOptional::option).map_or(0, size)
    };
    PER_VALUE + content
}

/// The parser has bounded the depth of `node`.
pub fn instrument(node: &mut IdedExpr) {
    instrument_children(node);
    *node = call(CHARGE, vec![std::mem::take(node)]);
}

fn instrument_children(node: &mut IdedExpr) {
    match &mut node.expr {
        Expr::Call(call) => {
            let namespace = call.target.take_if(|target| is_namespace(target, &call.func_name));
            call.target.iter_mut().for_each(|target| instrument(target));
            call.args.iter_mut().for_each(instrument);
            let on_sets =
                namespace.as_ref().is_some_and(|it| it.expr == Expr::Ident("sets".into()));
            if on_sets || QUADRATIC.contains(&call.func_name.as_str()) {
                *node = prepaid(std::mem::take(call), namespace);
            } else {
                call.target = call.target.take().or(namespace);
            }
        }
        // A path of fields borrows, so only its end is charged.
        Expr::Select(select) => match select.operand.expr {
            Expr::Ident(_) | Expr::Select(_) => instrument_children(&mut select.operand),
            _ => instrument(&mut select.operand),
        },
        Expr::List(list) => list.elements.iter_mut().for_each(instrument),
        Expr::Map(map) => {
            for entry in &mut map.entries {
                if let EntryExpr::MapEntry(entry) = &mut entry.expr {
                    instrument(&mut entry.key);
                    instrument(&mut entry.value);
                }
            }
        }
        Expr::Comprehension(fold) => {
            instrument(&mut fold.iter_range);
            instrument(&mut fold.accu_init);
            instrument_step(&mut fold.loop_step, &fold.accu_var);
            instrument_step(&mut fold.result, &fold.accu_var);
        }
        // No message type is declared, so a struct fails before its fields are evaluated.
        Expr::Struct(_) | Expr::Ident(_) | Expr::Literal(_) | Expr::Unspecified => {}
    }
}

/// The interpreter tells `all`, `exists` and `map` by how a step uses the accumulator, so that
/// part keeps its shape.
fn instrument_step(node: &mut IdedExpr, accumulator: &str) {
    let is_accumulator =
        |node: &IdedExpr| matches!(&node.expr, Expr::Ident(it) if it == accumulator);
    if is_accumulator(node) {
        return;
    }
    match &mut node.expr {
        Expr::Call(call) if call.args.iter().any(is_accumulator) => {
            call.args.iter_mut().for_each(|argument| instrument_step(argument, accumulator));
        }
        Expr::List(_) => instrument_children(node),
        _ => instrument(node),
    }
}

/// A variable can have a namespace's name, so the function decides.
fn is_namespace(target: &IdedExpr, function: &str) -> bool {
    let Expr::Ident(name) = &target.expr else { return false };
    matches!(
        (name.as_str(), function),
        ("base64", "encode" | "decode")
            | ("optional", "of" | "ofNonZeroValue" | "none" | "unwrap")
            | ("sets", "contains" | "equivalent" | "intersects")
            | ("strings", "quote")
    )
}

/// Turns `a.f(b)` into `let operands = chargeProduct([a, b]) in operands[0].f(operands[1])`.
fn prepaid(original: CallExpr, namespace: Option<Box<IdedExpr>>) -> IdedExpr {
    let CallExpr { func_name, target, args } = original;
    let has_target = target.is_some();
    let operands: Vec<_> = target.into_iter().map(|target| *target).chain(args).collect();
    let mut references = (0..).take(operands.len()).map(|index: i64| {
        let index = Expr::Literal(LiteralValue::Int(CelInt::from(index)));
        call("_[_]", vec![node(Expr::Ident(OPERANDS.into())), node(index)])
    });
    let target = if has_target { references.next().map(Box::new) } else { namespace };
    let result = node(Expr::Call(CallExpr { func_name, target, args: references.collect() }));
    // A fold over nothing is CEL's only way to bind a name.
    node(Expr::Comprehension(Box::new(ComprehensionExpr {
        iter_range: node(Expr::List(ListExpr::default())),
        accu_var: OPERANDS.into(),
        accu_init: call(CHARGE_PRODUCT, vec![node(Expr::List(ListExpr::new(operands)))]),
        result,
        ..ComprehensionExpr::default()
    })))
}

fn call(function: &str, args: Vec<IdedExpr>) -> IdedExpr {
    node(Expr::Call(CallExpr { func_name: function.into(), target: None, args }))
}

fn node(expr: Expr) -> IdedExpr {
    IdedExpr { id: 0, expr }
}
