import type { Route } from './route';
import { deliveryRoutes } from './routes/deliveries';
import { gateRoutes } from './routes/gates';
import { learningRoute } from './routes/learnings';
import { reportRoutes } from './routes/reports';
import { runRoutes } from './routes/runs';
import { usageRoutes } from './routes/usage';

/** Each needs a case in the test of tenant isolation, which fails without one. */
export const ROUTES: Route[] = [
  ...runRoutes,
  ...gateRoutes,
  ...usageRoutes,
  ...reportRoutes,
  learningRoute,
  ...deliveryRoutes,
];
