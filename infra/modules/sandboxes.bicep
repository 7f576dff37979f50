param name string
param location string
param principalId string
param operatorId string

var roles = loadJsonContent('../roles.json')

// It has no identity, since any command in one of its sandboxes could ask for that identity's tokens.
// Older Bicep releases have no types for it.
#disable-next-line BCP081
resource group 'Microsoft.App/sandboxGroups@2026-07-01' = {
  name: name
  location: location
  // Resource Manager refuses a group without this object, although it needs nothing in it.
  properties: {}
}

resource appAccess 'Microsoft.Authorization/roleAssignments@2022-04-01' = {
  name: guid(group.id, principalId, 'Container Apps SandboxGroup Data Owner')
  scope: group
  properties: {
    principalId: principalId
    principalType: 'ServicePrincipal'
    roleDefinitionId: subscriptionResourceId('Microsoft.Authorization/roleDefinitions', roles['Container Apps SandboxGroup Data Owner'])
  }
}

// "squad doctor" tries the group as the operator.
resource operatorAccess 'Microsoft.Authorization/roleAssignments@2022-04-01' = if (!empty(operatorId)) {
  name: guid(group.id, operatorId, 'Container Apps SandboxGroup Data Owner')
  scope: group
  properties: {
    principalId: operatorId
    roleDefinitionId: subscriptionResourceId('Microsoft.Authorization/roleDefinitions', roles['Container Apps SandboxGroup Data Owner'])
  }
}

var region = toLower(replace(location, ' ', ''))

output endpoint string = 'https://management.${region}.azuredevcompute.io${resourceGroup().id}/sandboxGroups/${group.name}'
