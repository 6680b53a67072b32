package events

// Current is the wording that the API uses.
var Current = Wording{}

func define(code Code, sentence string) Code {
	Current[code] = sentence
	return code
}

// What happens to nodes, links and settings.
var (
	Elected         = define("elected", "$node was elected leader for term $1")
	NodeJoined      = define("node_joined", "$node joined the cluster")
	NodeLeft        = define("node_left", "$node left the cluster")
	NodeStopping    = define("node_stopping", "$node is stopping")
	NodeDown        = define("node_down", "$node is down")
	NodeBack        = define("node_back", "$node is back")
	NodeDraining    = define("node_draining", "$1 is being drained")
	NodeRemoving    = define("node_removing", "$1 is being removed")
	NodeUndrained   = define("node_undrained", "$1 takes work again")
	NodeUnfit       = define("node_unfit", "$node cannot start workers")
	LinkCut         = define("link_cut", "$link is cut")
	LinkHealed      = define("link_healed", "$link works again")
	SchedulerSet    = define("scheduler_set", "the scheduler was set to $1")
	SchedulerFailed = define("scheduler_failed", "the scheduler failed, so no worker is placed or moved")
	LinksSet        = define("links_set", "links were set to $1")
	NodeLogLevelSet = define("node_log_level_set", "the nodes' log level was set to $1")
)

// What happens to topologies.
var (
	Submitted        = define("submitted", "$topology was submitted")
	SubmittedFrom    = define("submitted_from", "$topology was submitted, to start from a savepoint")
	Restored         = define("restored", "$topology was restored from a backup")
	Resumed          = define("resumed", "$topology was resumed")
	Activated        = define("activated", "$topology was activated")
	Deactivated      = define("deactivated", "$topology was deactivated")
	LogLevelSet      = define("log_level_set", "$topology had its log level set to $1")
	Rebalancing      = define("rebalancing", "$topology is being rebalanced")
	Updating         = define("updating", "$topology is being updated")
	Updated          = define("updated", "$topology was updated")
	UpdateUndone     = define("update_undone", "$topology was not updated, and keeps its old version")
	LettersDiscarded = define("letters_discarded", "$topology had ${1 dead letter} discarded")
	LettersReplaying = define("letters_replaying", "$topology is replaying ${1 dead letter}")
	Active           = define("active", "$topology is active on ${1 worker}")
	Killed           = define("killed", "$topology was killed")
	Failed           = define("failed", "$topology failed")
	Finished         = define("finished", "$topology finished")
	Checkpointed     = define("checkpointed", "$topology stored checkpoint $1")
	CheckpointedMany = define("checkpointed_many", "$topology stored $1 checkpoints, up to number $2")
	Aborted          = define("aborted", "$topology aborted a checkpoint")
	AbortedMany      = define("aborted_many", "$topology aborted $1 checkpoints")
	RolledBack       = define("rolled_back", "$topology rolled back to checkpoint $1")
	RolledBackFully  = define("rolled_back_fully", "$topology rolled back to its start")
	WorkerRestarting = define("worker_restarting", "worker $1 of $topology is being restarted on $node")
	WorkersAdded     = define("workers_added", "$topology was given ${1 worker} on $2")
	WorkersMoved     = define("workers_moved", "$topology had ${1 worker} moved from $2 to $3")
	WorkersMerged    = define("workers_merged", "$topology had the executors of ${1 worker} on $2 moved into its other workers")
	WorkersRemoved   = define("workers_removed", "$topology lost ${1 worker} on $2")
	ExecutorsMoved   = define("executors_moved", "$topology had executors moved between its workers")
	ShortOfWorkers   = define("short_of_workers", "$topology has too few workers")
)

// Why they happen. Message is a cause that came as text, such as an error.
var (
	Message          = define("message", "$1")
	NodeMessage      = define("node_message", "$1: $2")
	AskedBy          = define("asked_by", "$1 asked for it")
	FirstLeader      = define("first_leader", "the cluster had none yet")
	LeaderStopped    = define("leader_stopped", "the last leader, $1, was told to stop")
	LeaderRemoved    = define("leader_removed", "the last leader, $1, is being removed")
	LeaderSilent     = define("leader_silent", "the last leader, $1, stopped answering")
	LeaderReelected  = define("leader_reelected", "it had restarted, or lost touch with most of the voters")
	StartedAt        = define("started_at", "it was started at $1")
	RestartedAs      = define("restarted_as", "it was restarted, with pid $1")
	ToldToStop       = define("told_to_stop", "it was told to stop")
	AnswersAgain     = define("answers_again", "it answers again")
	Removed          = define("removed", "it was removed")
	Replaced         = define("replaced", "a new node took its name or its address")
	PortsReachable   = define("ports_reachable", "each node can reach the other's port")
	NewVersionUp     = define("new_version_up", "the new version has started")
	WorkersUp        = define("workers_up", "every worker is up")
	InputEnded       = define("input_ended", "its input has ended")
	CheckpointDue    = define("checkpoint_due", "one is due every $1")
	SchedulersChoice = define("schedulers_choice", "the scheduler decided it")
	NodeNoMember     = define("node_no_member", "their node has left the cluster")
	WorkerSilent     = define("worker_silent", "neither $1 nor the worker there answers")
)

// Format1 is the wording of a cluster that still has nodes of the first format. Those store events as text, so every
// node must store the very same. Before a sentence above is reworded, copy it here.
var Format1 = Wording{
	NodeUnfit:        "$node takes no work for now",
	SchedulerFailed:  "nothing is placed or moved",
	UpdateUndone:     "$topology keeps its old version",
	Aborted:          "$topology gave up a checkpoint",
	AbortedMany:      "$topology gave up $1 checkpoints",
	RolledBack:       "$topology went back to checkpoint $1",
	RolledBackFully:  "$topology went back to its start",
	WorkersRemoved:   "$topology had ${1 worker} on $2 taken away",
	ShortOfWorkers:   "$topology is short of workers",
	RestartedAs:      "it was started again, with pid $1",
	ToldToStop:       "it was told to",
	SchedulersChoice: "the scheduler chose so",
}
