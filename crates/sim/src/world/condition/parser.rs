//! The grammar of conditions. Keywords and operators are read in any case.
//!
//! ```text
//! expression = term { AND term } | term { OR term }
//! term       = (NOT | !) term | ( expression ) | ActionMatches{'…'} | SubOperationMatches{'…'}
//!            | (Exists | NotExists) attribute | attribute operator operand
//! operand    = attribute | value | { value, … }
//! ```

use std::cmp::Ordering;

use super::expression::{Domain, Expression, Operand, Operator, Quantifier, Test};

const MAX_DEPTH: usize = 64;

type Parsed<T> = Result<T, String>;

pub(super) fn parse(text: &str) -> Parsed<Expression> {
    let mut parser = Parser { rest: text };
    let expression = parser.expression(0)?;
    if parser.rest.trim().is_empty() {
        Ok(expression)
    } else {
        Err(parser.expected("the end"))
    }
}

struct Parser<'a> {
    rest: &'a str,
}

impl<'a> Parser<'a> {
    fn expression(&mut self, depth: usize) -> Parsed<Expression> {
        let mut terms = vec![self.term(depth)?];
        let (mut and, mut or) = (false, false);
        loop {
            if self.keyword("AND") || self.symbol("&&") {
                and = true;
            } else if self.keyword("OR") || self.symbol("||") {
                or = true;
            } else {
                break;
            }
            terms.push(self.term(depth)?);
        }
        match (and, or) {
            (true, true) => Err("AND and OR cannot be mixed without parentheses".into()),
            (_, true) => Ok(Expression::Any(terms)),
            (_, false) => Ok(Expression::All(terms)),
        }
    }

    fn term(&mut self, depth: usize) -> Parsed<Expression> {
        if depth > MAX_DEPTH {
            Err("it is nested too deeply".into())
        } else if self.symbol("!") || self.keyword("NOT") {
            Ok(Expression::Not(self.term(depth + 1)?.into()))
        } else if self.symbol("(") {
            let inner = self.expression(depth + 1)?;
            self.require(")").map(|()| inner)
        } else if self.keyword("ActionMatches") {
            self.argument().map(Expression::ActionMatches)
        } else if self.keyword("SubOperationMatches") {
            self.argument().map(|_| Expression::SubOperationMatches)
        } else if self.keyword("Exists") {
            self.attribute().map(Expression::Exists)
        } else if self.keyword("NotExists") {
            Ok(Expression::Not(
                Expression::Exists(self.attribute()?).into(),
            ))
        } else {
            self.comparison()
        }
    }

    fn comparison(&mut self) -> Parsed<Expression> {
        let left = self.attribute()?;
        let name = self.word();
        let operator =
            operator(&name.to_lowercase()).ok_or_else(|| format!("'{name}' is not an operator"))?;
        let right = self.operand(operator.domain)?;
        if matches!(&right, Operand::Values(values) if values.len() > 1) && !name.contains(':') {
            return Err(format!("{name} cannot take several values"));
        }
        Ok(Expression::Compare(left, operator, right))
    }

    fn operand(&mut self, domain: Domain) -> Parsed<Operand> {
        if self.rest.trim_start().starts_with('@') {
            return self.attribute();
        }
        let is_set = self.symbol("{");
        let mut values = vec![self.value(domain)?];
        if is_set {
            while self.symbol(",") {
                values.push(self.value(domain)?);
            }
            self.require("}")?;
        }
        Ok(Operand::Values(values))
    }

    fn value(&mut self, domain: Domain) -> Parsed<String> {
        let value = if self.symbol("'") {
            self.until('\'')?
        } else {
            match self.word() {
                "" => return Err(self.expected("a value")),
                word if domain == Domain::String => {
                    return Err(format!("the string {word} needs single quotes"));
                }
                word => word,
            }
        };
        domain
            .compare(value, value)
            .map(|_| value.into())
            .ok_or_else(|| format!("'{value}' does not suit its operator"))
    }

    fn attribute(&mut self) -> Parsed<Operand> {
        self.require("@")?;
        let source = self.word();
        if !["Request", "Resource", "Principal", "Environment"]
            .iter()
            .any(|known| known.eq_ignore_ascii_case(source))
        {
            return Err(format!("'@{source}' is not an attribute source"));
        }
        self.require("[")?;
        match self.until(']')? {
            "" => Err("an attribute has no name".into()),
            name => Ok(Operand::Attribute(format!("@{source}[{name}]"))),
        }
    }

    fn argument(&mut self) -> Parsed<String> {
        self.require("{")?;
        let argument = self.value(Domain::String)?;
        self.require("}").map(|()| argument)
    }

    fn word(&mut self) -> &'a str {
        let text = self.rest.trim_start();
        let end = text.find(|c: char| !c.is_ascii_alphanumeric() && c != ':' && c != '-');
        let (word, rest) = text.split_at(end.unwrap_or(text.len()));
        self.rest = rest;
        word
    }

    fn until(&mut self, end: char) -> Parsed<&'a str> {
        let (inner, rest) = self
            .rest
            .split_once(end)
            .ok_or_else(|| format!("there is no closing {end}"))?;
        self.rest = rest;
        Ok(inner)
    }

    fn keyword(&mut self, keyword: &str) -> bool {
        let before = self.rest;
        let found = self.word().eq_ignore_ascii_case(keyword);
        if !found {
            self.rest = before;
        }
        found
    }

    fn symbol(&mut self, symbol: &str) -> bool {
        self.rest = self.rest.trim_start();
        strip(&mut self.rest, symbol)
    }

    fn require(&mut self, symbol: &str) -> Parsed<()> {
        if self.symbol(symbol) {
            Ok(())
        } else {
            Err(self.expected(symbol))
        }
    }

    fn expected(&self, what: &str) -> String {
        format!(
            "expected {what} at \"{}\"",
            self.rest.trim().chars().take(30).collect::<String>()
        )
    }
}

fn strip(text: &mut &str, prefix: &str) -> bool {
    text.strip_prefix(prefix).map(|rest| *text = rest).is_some()
}

/// Reads a lower-cased name such as `foranyofallvalues:stringnotlikeignorecase`.
fn operator(name: &str) -> Option<Operator> {
    use Quantifier::{All, Any};

    let (quantifiers, mut rest) = match name.split_once(':') {
        None => ([Any, Any], name),
        Some(("foranyofanyvalues", rest)) => ([Any, Any], rest),
        Some(("foranyofallvalues", rest)) => ([Any, All], rest),
        Some(("forallofanyvalues", rest)) => ([All, Any], rest),
        Some(("forallofallvalues", rest)) => ([All, All], rest),
        Some(_) => return None,
    };
    let domains = [
        ("string", Domain::String),
        ("guid", Domain::Guid),
        ("bool", Domain::Bool),
        ("numeric", Domain::Numeric),
        ("datetime", Domain::DateTime),
    ];
    let (_, domain) = domains
        .into_iter()
        .find(|(prefix, _)| strip(&mut rest, prefix))?;
    let negated = strip(&mut rest, "not");
    let ignore_case = domain == Domain::String
        && rest
            .strip_suffix("ignorecase")
            .map(|test| rest = test)
            .is_some();
    let is_ordered = matches!(domain, Domain::Numeric | Domain::DateTime) && !negated;
    let test = match rest {
        "equals" => Test::Order(Ordering::is_eq),
        "startswith" if domain == Domain::String => Test::StartsWith,
        "like" if domain == Domain::String => Test::Like,
        "greaterthan" if is_ordered => Test::Order(Ordering::is_gt),
        "greaterthanequals" if is_ordered => Test::Order(Ordering::is_ge),
        "lessthan" if is_ordered => Test::Order(Ordering::is_lt),
        "lessthanequals" if is_ordered => Test::Order(Ordering::is_le),
        _ => return None,
    };
    Some(Operator {
        quantifiers,
        domain,
        test,
        negated,
        ignore_case,
    })
}
