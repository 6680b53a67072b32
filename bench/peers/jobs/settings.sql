-- These come before each job. State is on the heap, and there are no checkpoints.
SET 'parallelism.default' = '2';
SET 'taskmanager.memory.managed.size' = '512mb';
