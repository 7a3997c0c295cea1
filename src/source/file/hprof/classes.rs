//! Decodes objects by their class, which gives their name, shape and references.

use std::collections::HashMap;
use std::iter::successors;

use anyhow::{Context, Result};

use super::cursor::{Primitive, ValueType, big_endian};
use super::finalizers::{self, Finalizers};
use super::layout::{Fields, Shape, has_hidden_fields};
use super::lifecycle::Rule;
use super::records::ClassRecord;
use super::survey::Survey;
use crate::event::heap::{ClassIndex, ClassKind, FieldIndex, HeapBuilder, MAX_CLASS_DEPTH, Slot};

const ENDLESS: &str = "a class has endless superclasses, so its inherited fields were left out; \
                       take the dump again";
const MISFIT: &str = "some objects have no class that fits them, so their sizes and references \
                      are unsure; take the dump again";

/// The length that is stored for an object whose class alone decides its size.
const NO_LENGTH: u64 = 0;

struct Description {
    class: ClassIndex,
    /// The superclass, as an index into `Classes::described`.
    superclass: Option<usize>,
    /// The references that this class declares, by their offset among its own values.
    references: Vec<(u64, FieldIndex)>,
    /// The length of its own values in the file.
    file_bytes: u64,
    fields: Fields,
    has_hidden_fields: bool,
    /// The length of an instance's values in the file, including inherited fields.
    total_file_bytes: u64,
    /// An instance keeps its class alive, and so also the class's loader. On Android every object
    /// already has a field that refers to its class.
    needs_class_reference: bool,
    is_finalizer_daemon: bool,
    own_rule: Option<Rule>,
    /// The lifecycle rule of this class or of its nearest ancestor that has one. The number is the
    /// offset of that class's values among an instance's values.
    rule: Option<(Rule, u64)>,
}

/// Limits the total length of class and field names, because one string in the file can be part of
/// any number of names.
struct NameBudget(usize);

impl NameBudget {
    fn for_file_of(bytes: usize) -> Self {
        Self(bytes.saturating_mul(2).saturating_add(4 << 20))
    }

    fn spend(&mut self, name: String) -> Result<String> {
        self.0 = self.0.checked_sub(name.len()).context(
            "class and field names add up to over twice the file's size, \
             so it is damaged; take the dump again",
        )?;
        Ok(name)
    }
}

pub struct Classes<'a> {
    /// By `ClassIndex`.
    pub shapes: Vec<Shape>,
    pub finalizers: Finalizers,
    survey: &'a Survey<'a>,
    /// Parallel to the survey's classes.
    described: Vec<Description>,
    described_by_id: HashMap<u64, usize>,
    /// Classes that objects name and the file does not describe.
    undescribed: HashMap<u64, ClassIndex>,
    primitive_arrays: HashMap<&'static str, ClassIndex>,
    class_field: Slot,
    class_object_fields: [Slot; 4],
    budget: NameBudget,
}

impl<'a> Classes<'a> {
    pub fn new(survey: &'a Survey, file_bytes: usize, builder: &mut HeapBuilder) -> Result<Self> {
        let mut field = |name: &str| Slot::Field(builder.add_field(name.to_owned()));
        let mut classes = Self {
            shapes: Vec::new(),
            finalizers: Finalizers::default(),
            survey,
            described: Vec::new(),
            described_by_id: survey
                .classes
                .iter()
                .enumerate()
                .map(|(at, it)| (it.id, at))
                .rev()
                .collect(),
            undescribed: HashMap::new(),
            primitive_arrays: HashMap::new(),
            class_field: field("<class>"),
            // Perfetto finds a superclass by the first of these names.
            class_object_fields: ["superClass", "classLoader", "signers", "protectionDomain"]
                .map(|name| field(&format!("java.lang.Class.{name}"))),
            budget: NameBudget::for_file_of(file_bytes),
        };
        for record in &survey.classes {
            let description = classes.describe(record, builder)?;
            classes.described.push(description);
        }
        classes.inherit(builder);
        Ok(classes)
    }

    fn describe(&mut self, record: &ClassRecord, builder: &mut HeapBuilder) -> Result<Description> {
        let survey = self.survey;
        let name = self.budget.spend(survey.class_name(record.id))?;
        let mut references = Vec::new();
        let mut file_bytes = 0;
        let mut fields = Fields::default();
        for field in &record.fields {
            if let ValueType::Reference = field.value_type {
                let qualified = format!("{name}.{}", survey.field_name(field.name_id));
                references.push((file_bytes, builder.add_field(self.budget.spend(qualified)?)));
            }
            file_bytes += field.value_type.bytes(survey.id_bytes);
            fields.add(field.value_type);
        }
        let kind = own_kind(&name);
        Ok(Description {
            has_hidden_fields: has_hidden_fields(&name),
            is_finalizer_daemon: finalizers::is_daemon(&name),
            own_rule: Rule::of_class(&name, record, survey),
            rule: None,
            // The shape depends on the class's ancestors, which may come later, so `inherit` sets
            // it.
            class: self.add_class(name, kind, Shape::Undescribed, builder),
            superclass: self.described_by_id.get(&record.superclass_id).copied(),
            references,
            file_bytes,
            fields,
            total_file_bytes: 0,
            // A reference to a root changes nothing, and most instances are of system classes.
            needs_class_reference: !survey.is_android
                && !survey.system_classes.contains(&record.id),
        })
    }

    fn add_class(
        &mut self,
        name: String,
        kind: ClassKind,
        shape: Shape,
        builder: &mut HeapBuilder,
    ) -> ClassIndex {
        self.shapes.push(shape);
        builder.add_class(name, kind)
    }

    fn inherit(&mut self, builder: &mut HeapBuilder) {
        for at in 0..self.described.len() {
            if self.lineage(at).nth(MAX_CLASS_DEPTH).is_some() {
                builder.mark_incomplete(ENDLESS);
                self.described[at].superclass = None;
            }
        }
        for (at, record) in self.survey.classes.iter().enumerate() {
            let kind_of = |description: &Description| builder.class_mut(description.class).kind;
            let kind = self.lineage(at).map(kind_of).find(|&kind| kind != ClassKind::Normal);
            let total_file_bytes = self.lineage(at).map(|description| description.file_bytes).sum();
            let shape = Shape::Instance {
                fields: self.lineage(at).map(|it| it.fields).fold(Fields::default(), Fields::plus),
                recorded_bytes: record.instance_bytes,
                hidden_fields_from: self
                    .lineage(at)
                    .find(|it| it.has_hidden_fields)
                    .map(|it| it.class),
            };
            let rule = self.nearest_rule(at);
            let description = &mut self.described[at];
            description.rule = rule;
            description.total_file_bytes = total_file_bytes;
            self.shapes[description.class as usize] = shape;
            builder.class_mut(description.class).kind = kind.unwrap_or(ClassKind::Normal);
        }
    }

    fn nearest_rule(&self, at: usize) -> Option<(Rule, u64)> {
        let rule = self.lineage(at).find_map(|it| it.own_rule)?;
        let subclasses = self.lineage(at).take_while(|it| it.own_rule.is_none());
        Some((rule, subclasses.map(|it| it.file_bytes).sum()))
    }

    /// A class and then its ancestors, which is the order of an instance's values.
    fn lineage(&self, at: usize) -> impl Iterator<Item = &Description> {
        successors(Some(&self.described[at]), |description| {
            description.superclass.map(|at| &self.described[at])
        })
    }

    pub fn add_instance(
        &mut self,
        id: u64,
        class_id: u64,
        values: &[u8],
        builder: &mut HeapBuilder,
    ) -> Result<()> {
        let Some(&at) = self.described_by_id.get(&class_id) else {
            builder.mark_incomplete(MISFIT);
            let class = self.undescribed(class_id, builder)?;
            return Ok(builder.add_object(id, class, values.len() as u64, [])?);
        };
        let description = &self.described[at];
        if values.len() as u64 != description.total_file_bytes {
            builder.mark_incomplete(MISFIT);
        }
        if (values.len() as u64) < description.total_file_bytes {
            return Ok(builder.add_object(id, description.class, NO_LENGTH, [])?);
        }
        if let Some((rule, start)) = description.rule
            && let Some(lifecycle) = rule.judge(&values[start as usize..])
        {
            builder.note_lifecycle(lifecycle);
        }
        let mut next_start = 0;
        let id_bytes = self.survey.id_bytes as usize;
        let fields = self.lineage(at).flat_map(|ancestor| {
            let start = next_start;
            next_start += ancestor.file_bytes;
            ancestor.references.iter().map(move |&(offset, field)| {
                (Slot::Field(field), big_endian(&values[(start + offset) as usize..][..id_bytes]))
            })
        });
        let class = description.needs_class_reference.then_some((self.class_field, class_id));
        if !description.is_finalizer_daemon {
            return Ok(builder.add_object(
                id,
                description.class,
                NO_LENGTH,
                fields.chain(class),
            )?);
        }
        let references = Vec::from_iter(fields.chain(class));
        self.finalizers.objects.extend(references.iter().map(|&(_, target)| target).chain([id]));
        Ok(builder.add_object(id, description.class, NO_LENGTH, references)?)
    }

    /// Each class object gets a class of its own, so that static fields count against a name.
    pub fn add_class_object(
        &mut self,
        record: &ClassRecord,
        builder: &mut HeapBuilder,
    ) -> Result<()> {
        let survey = self.survey;
        let name = survey.class_name(record.id);
        let mut references = Vec::new();
        let mut statics = Fields::default();
        for (field, value) in &record.statics {
            if !survey.is_held_outside_class_object(field.name_id) {
                statics.add(field.value_type);
            }
            if matches!(field.value_type, ValueType::Reference) && *value != 0 {
                let field = survey.field_name(field.name_id);
                // Android passes off the class object's own fields as static ones.
                let qualified = match field.strip_prefix("$class$") {
                    Some(field) => format!("java.lang.Class.{field}"),
                    None => format!("{name}.{field}"),
                };
                let field = builder.add_field(self.budget.spend(qualified)?);
                references.push((Slot::Field(field), *value));
            }
        }
        let held = [
            record.superclass_id,
            record.loader_id,
            record.signers_id,
            record.protection_domain_id,
        ];
        references.extend(self.class_object_fields.into_iter().zip(held));
        let name = self.budget.spend(format!("java.lang.Class<{name}>"))?;
        let class = self.add_class(name, ClassKind::Normal, Shape::ClassObject(statics), builder);
        Ok(builder.add_object(record.id, class, NO_LENGTH, references)?)
    }

    pub fn object_array(&mut self, class_id: u64, builder: &mut HeapBuilder) -> Result<ClassIndex> {
        let class = match self.described_by_id.get(&class_id) {
            Some(&at) => self.described[at].class,
            None => self.undescribed(class_id, builder)?,
        };
        builder.class_mut(class).kind = ClassKind::Array;
        self.shapes[class as usize] = Shape::Array(ValueType::Reference);
        Ok(class)
    }

    pub fn primitive_array(&mut self, element: Primitive, builder: &mut HeapBuilder) -> ClassIndex {
        if let Some(&class) = self.primitive_arrays.get(element.name) {
            return class;
        }
        let shape = Shape::Array(ValueType::Primitive(element));
        let class = self.add_class(format!("{}[]", element.name), ClassKind::Array, shape, builder);
        self.primitive_arrays.insert(element.name, class);
        class
    }

    fn undescribed(&mut self, class_id: u64, builder: &mut HeapBuilder) -> Result<ClassIndex> {
        if let Some(&class) = self.undescribed.get(&class_id) {
            return Ok(class);
        }
        let name = self.budget.spend(self.survey.class_name(class_id))?;
        let class = self.add_class(name, ClassKind::Normal, Shape::Undescribed, builder);
        self.undescribed.insert(class_id, class);
        Ok(class)
    }
}

/// Returns the kind that this class has by its name. Its subclasses inherit the kind.
fn own_kind(name: &str) -> ClassKind {
    match name.strip_prefix("java.lang.ref.") {
        Some("SoftReference") => ClassKind::SoftReference,
        Some("WeakReference") => ClassKind::WeakReference,
        // Android's name, and the JVM's.
        Some("FinalizerReference" | "FinalReference") => ClassKind::FinalizerReference,
        Some("PhantomReference") => ClassKind::PhantomReference,
        _ => ClassKind::Normal,
    }
}
