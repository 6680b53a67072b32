package metrics

// WithoutID names a spout's counter of the records that its source cannot be asked for again. The status warns of them.
const WithoutID = "without_id"
