//! The events with which today's GPU drivers report, turned into slices and counters.

use std::hash::BuildHasher;
use std::io::Write;

use rustc_hash::FxBuildHasher;

use super::interval::{IntervalKind, Unit};
use super::labels::Labels;
use super::sink::Sink;
use super::slices::{AsyncId, Slices, Source};
use super::tracker::{Context, Shared, Tracker};
use crate::event::{Event, EventGroup};
use crate::ftrace::{Field, Schema, Value};

const NEEDS_DRIVER: &str = "load the GPU's driver; mostly phones have these";

#[derive(Clone, Default)]
pub struct Gpu {
    slices: Slices,
    /// A buffer for the name that is being built. It is reused to avoid allocations.
    name: Vec<u8>,
}

#[derive(Clone)]
pub struct Fields {
    source: Source,
    meaning: Meaning,
}

#[derive(Clone)]
enum Meaning {
    Frequency {
        gpu: Option<Field>,
        khz: Field,
    },
    /// Pixel phones report utilisation as if it were a clock's rate.
    Utilisation {
        clock: Field,
        value: Field,
    },
    Memory {
        pid: Field,
        bytes: Field,
    },
    WorkPeriod {
        uid: Field,
        active_ns: Field,
    },
    Job(Job),
    WaitStart {
        timeline: Option<Field>,
    },
    WaitEnd,
}

/// A job's stages are joined on its fence.
#[derive(Clone)]
struct Job {
    stage: Stage,
    family: Family,
    ring: Option<Field>,
    /// The fields that identify the fence: either its address, or its context and sequence number.
    fence: Vec<Field>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Stage {
    Queued,
    Running,
    Done,
}

/// Which family of events reports a job. Both families can describe the same job, so they are
/// paired separately.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Family {
    DrmScheduler,
    /// An amdgpu job ends when its fence is signalled.
    Amdgpu,
}

impl Tracker for Gpu {
    type Fields = Fields;

    const EVENTS: &'static [EventGroup] = &[
        EventGroup {
            name: "GPU load",
            events: &[
                "power/gpu_frequency|kgsl/gpu_frequency",
                "power/clock_set_rate",
                "power/gpu_work_period",
            ],
            needed: 0,
            if_missing: NEEDS_DRIVER,
            ..EventGroup::DEFAULTS
        },
        EventGroup {
            name: "GPU memory",
            events: &["gpu_mem/gpu_mem_total"],
            if_missing: NEEDS_DRIVER,
            ..EventGroup::DEFAULTS
        },
        EventGroup {
            name: "GPU jobs",
            events: &[
                "gpu_scheduler/drm_sched_job_queue|gpu_scheduler/drm_sched_job",
                "gpu_scheduler/drm_sched_job_run|gpu_scheduler/drm_run_job",
                "gpu_scheduler/drm_sched_job_done|gpu_scheduler/drm_sched_process_job",
            ],
            also_subscribed: &[
                "amdgpu/amdgpu_cs_ioctl",
                "amdgpu/amdgpu_sched_run_job",
                "dma_fence/dma_fence_signaled",
                "fence/fence_signaled",
            ],
            if_missing: "load a GPU driver that uses the DRM scheduler, such as amdgpu, msm, \
                panfrost or xe",
            ..EventGroup::DEFAULTS
        },
        EventGroup {
            name: "fence waits",
            events: &["dma_fence/dma_fence_wait_start", "dma_fence/dma_fence_wait_end"],
            also_subscribed: &["fence/fence_wait_start", "fence/fence_wait_end"],
            if_missing: "use a kernel with CONFIG_DMA_SHARED_BUFFER",
            ..EventGroup::DEFAULTS
        },
    ];

    fn bind(schema: &Schema, labels: &mut Labels) -> Option<Fields> {
        Some(Fields { meaning: Meaning::bind(schema)?, source: Source::new(&schema.group, labels) })
    }

    fn event(&mut self, fields: &Fields, event: Event, context: &mut Context) {
        let int = |field: &Field| field.bits(event.payload);
        let source = fields.source;
        let name = &mut self.name;
        name.clear();
        match &fields.meaning {
            Meaning::Frequency { gpu, khz } => {
                name.extend(b"gpu_frequency");
                if let Some(gpu @ 1..) = gpu.as_ref().map(int) {
                    let _ = write!(name, " of gpu{gpu}");
                }
                source.set(name, None, Unit::Kilohertz, int(khz) as i64, context);
            }
            Meaning::Utilisation { clock, value } => {
                push_text(name, Some(clock), event);
                if name.starts_with(b"gpu_util") || name == b"mcu_util" {
                    source.set(name, None, Unit::Plain, int(value) as i64, context);
                }
            }
            Meaning::Memory { pid, bytes } => {
                let _ = match int(pid) {
                    0 => write!(name, "gpu_mem_total"),
                    pid => write!(name, "gpu_mem of pid {pid}"),
                };
                let pid = Some(int(pid) as i32).filter(|&pid| pid > 0);
                source.set(name, pid, Unit::Bytes, int(bytes) as i64, context);
            }
            Meaning::WorkPeriod { uid, active_ns } => {
                let _ = write!(name, "gpu work of uid{}", int(uid));
                let kind = IntervalKind::async_slice(source.slice_name(name, context));
                context.interval_of(None, kind, event.record.ts.saturating_sub(int(active_ns)));
            }
            Meaning::Job(job) => self.advance_job(job, source, event, context),
            Meaning::WaitStart { timeline } => {
                name.extend(b"wait for ");
                push_text(name, timeline.as_ref(), event);
                self.slices.begin(source, name, context);
            }
            Meaning::WaitEnd => drop(self.slices.end(source, context)),
        }
    }

    fn unfinished(&self, shared: &Shared, sink: &mut dyn Sink) {
        self.slices.unfinished(shared, sink);
    }

    fn open_count(&self) -> usize {
        self.slices.open_count()
    }
}

impl Gpu {
    /// Moves a job to its next stage. Most signalled fences belong to no job, so an end with no
    /// beginning is not counted as unmatched.
    fn advance_job(&mut self, job: &Job, source: Source, event: Event, context: &mut Context) {
        let fence = [0, 1].map(|index| job.fence.get(index).map(|it| it.bits(event.payload)));
        let key =
            |stage: Stage| AsyncId::Single(FxBuildHasher.hash_one((stage, job.family, fence)));
        let (ends, begins) = match job.stage {
            Stage::Queued => (None, Some(" job queued")),
            Stage::Running => (Some(Stage::Queued), Some(" job running")),
            Stage::Done => (Some(Stage::Running), None),
        };
        if let Some(earlier) = ends {
            self.slices.end_async(key(earlier), None, context);
        }
        if let Some(suffix) = begins {
            push_text(&mut self.name, job.ring.as_ref(), event);
            self.name.extend(suffix.bytes());
            self.slices.begin_async(source, self.name.trim_ascii_start(), key(job.stage), context);
        }
    }
}

fn push_text(name: &mut Vec<u8>, field: Option<&Field>, event: Event) {
    if let Some(Value::Text(text)) = field.map(|field| event.schema.value(field, event.payload)) {
        name.extend_from_slice(&text);
    }
}

impl Meaning {
    fn bind(schema: &Schema) -> Option<Self> {
        let int = |name| schema.int(&[name]);
        // Some drivers give a name as a pointer to a constant.
        let text = |name| schema.field(name).filter(|field| !field.is_int()).cloned();
        let job = |stage, family| {
            let context = schema.int(&["fence_context", "context"]);
            let number = schema.int(&["fence_seqno", "seqno"]);
            let fence = match (context, number) {
                (Some(context), Some(number)) => vec![context, number],
                _ => vec![int("fence")?],
            };
            let ring = text("name").or_else(|| text("timeline"));
            Some(Self::Job(Job { stage, family, ring, fence }))
        };
        match &*schema.name {
            "gpu_frequency" => Some(Self::Frequency {
                gpu: int("gpu_id"),
                khz: schema.int(&["state", "gpu_freq"])?,
            }),
            "clock_set_rate" => {
                Some(Self::Utilisation { clock: text("name")?, value: int("state")? })
            }
            "gpu_mem_total" => Some(Self::Memory { pid: int("pid")?, bytes: int("size")? }),
            "gpu_work_period" => Some(Self::WorkPeriod {
                uid: int("uid")?,
                active_ns: int("total_active_duration_ns")?,
            }),
            "drm_sched_job" | "drm_sched_job_queue" => job(Stage::Queued, Family::DrmScheduler),
            "drm_run_job" | "drm_sched_job_run" => job(Stage::Running, Family::DrmScheduler),
            "drm_sched_process_job" | "drm_sched_job_done" => {
                job(Stage::Done, Family::DrmScheduler)
            }
            "amdgpu_cs_ioctl" => job(Stage::Queued, Family::Amdgpu),
            "amdgpu_sched_run_job" => job(Stage::Running, Family::Amdgpu),
            "dma_fence_signaled" | "fence_signaled" => job(Stage::Done, Family::Amdgpu),
            "dma_fence_wait_start" | "fence_wait_start" => {
                Some(Self::WaitStart { timeline: text("timeline") })
            }
            "dma_fence_wait_end" | "fence_wait_end" => Some(Self::WaitEnd),
            _ => None,
        }
    }
}
